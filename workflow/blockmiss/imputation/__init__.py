"""Imputation. A method is one file with one class, and one line here. See `contract.py`."""

# Classes are named and not imported, so that a job loads, and depends on, its own method alone.
METHODS = {
    "mean": "blockmiss.imputation.single.mean:Mean",
    "softimpute": "blockmiss.imputation.single.softimpute:SoftImpute",
    "iterative": "blockmiss.imputation.single.iterative:Iterative",
    "gaussian": "blockmiss.imputation.single.gaussian:Gaussian",
    "auto": "blockmiss.imputation.single.auto:Auto",
    "siims": "blockmiss.imputation.conditional_models.siims:Siims",
    "pmm": "blockmiss.imputation.conditional_models.pmm:Pmm",
    "glm": "blockmiss.imputation.conditional_models.glm:Glm",
    "cart": "blockmiss.imputation.conditional_models.cart:Cart",
    "donor_forest": "blockmiss.imputation.conditional_models.donor_forest:DonorForest",
    "forest": "blockmiss.imputation.conditional_models.forest:Forest",
    "bart": "blockmiss.imputation.conditional_models.bart:Bart",
    "mice_forest": "blockmiss.imputation.conditional_models.mice_forest:MiceForest",
}
SINGLE = [name for name, location in METHODS.items() if ".single." in location]
MULTIPLE = [name for name in METHODS if name not in SINGLE]
DEFAULT_SINGLE, DEFAULT_MULTIPLE = "auto", "siims"
