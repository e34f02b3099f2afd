"""The analysis of imputed data: formulas, survey designs, fits, pooling and sensitivity."""
