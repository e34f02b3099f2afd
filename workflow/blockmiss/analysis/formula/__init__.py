"""Formulas: parsing, and evaluation on observed values, imputations and candidates."""
