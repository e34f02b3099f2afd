"""Models of one variable given others. See `ConditionalModel` and `Learner` in `contract.py`."""
