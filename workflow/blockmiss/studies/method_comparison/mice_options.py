"""The sampler options of the compared methods `pmm` and `cart`, which the report also prints."""

# mice's defaults: m independent chains with `maxit=5`, and every variable as a predictor.
MICE_OPTIONS = {"iterations": 5, "k": None}
