"""The talk's two studies: how well a regression is estimated after multiple imputation."""
