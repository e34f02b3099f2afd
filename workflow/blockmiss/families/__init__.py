"""Response families. A family is one file with one class, and one line here. See `base.py`."""

# Classes are named and not imported, so that `blockmiss --help` does not load NumPy.
FAMILIES = {
    "gaussian": "blockmiss.families.gaussian:GaussianFamily",
    "binomial": "blockmiss.families.binomial:Binomial",
    "poisson": "blockmiss.families.poisson:Poisson",
    "cox": "blockmiss.families.cox:Cox",
}
