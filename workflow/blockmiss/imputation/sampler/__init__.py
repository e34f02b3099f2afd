"""Multiple imputation: `build_plan` selects the models, and `run_chains` samples from them."""
