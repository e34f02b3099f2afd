"""Generative models: variable clustering, parameter estimation and synthetic datasets."""
