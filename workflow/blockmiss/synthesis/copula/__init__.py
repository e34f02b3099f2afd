"""The Gaussian copula generator, `faithful`, which keeps the cohort's variables and patterns."""
