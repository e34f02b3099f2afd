"""File input and output: one module per format, and atomic writes. No statistics."""
