"""Single imputation: methods that impute each cell with one point estimate."""
