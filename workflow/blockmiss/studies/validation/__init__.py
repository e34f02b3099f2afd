"""Regression scenarios with known coefficients, on which some imputation methods fail."""
