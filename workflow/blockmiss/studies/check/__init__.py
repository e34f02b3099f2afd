"""The real-data check: compare imputation errors on the synthetic and the real datasets."""
