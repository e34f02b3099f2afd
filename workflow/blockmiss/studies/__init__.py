"""The shared replicate runner and scorer, and one package per study."""
