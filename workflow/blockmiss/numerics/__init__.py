"""Array routines and compiled kernels. Arrays have one row per feature."""
