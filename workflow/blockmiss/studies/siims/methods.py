"""The methods that each SIIMS study compares."""

from typing import Any, NamedTuple


class SiimsStudyMethod(NamedTuple):
    """A figure label, and the arguments of `multiply_impute` (empty if nothing is imputed)."""

    label: str
    options: dict[str, Any]


_REFERENCE_METHODS = {
    "complete_cases": SiimsStudyMethod("Complete cases", {}),
    "full_data": SiimsStudyMethod("Full data", {}),
}
_MICE_FOREST = SiimsStudyMethod("MICE-forest", {"method": "mice_forest", "k": None})
_SIIMS_METHODS = {
    name: SiimsStudyMethod(label, {"method": "siims", "criterion": criterion})
    for name, label, criterion in [
        ("siims", "SIIMS, default (CRPS)", "crps"),
        ("siims_hellinger", "SIIMS, weights 1 and 0", "hellinger"),
        ("siims_mse", "SIIMS, weights 0 and 1", "mse"),
        ("siims_both", "SIIMS, weights ½ and ½", "both"),
    ]
}
# The number of auxiliary variables that upstream selection retains.
_SELECTED_AUXILIARY_COUNT = 10
# The NHANES study's variants of each SIIMS method: name suffix, label suffix, extra options.
_VARIANTS: list[tuple[str, str, dict[str, Any]]] = [
    ("", ", selection", {"k": _SELECTED_AUXILIARY_COUNT}),
    (
        "_robust",
        ", selection, doubly robust",
        {"k": _SELECTED_AUXILIARY_COUNT, "double_robust": True},
    ),
    ("_all", "", {"k": None}),
    ("_all_robust", ", doubly robust", {"k": None, "double_robust": True}),
]

# The data source that each study's figures credit.
DATA_SOURCES = {"small": "simulated", "nhanes": "samples from NHANES (US CDC)"}
METHODS: dict[str, dict[str, SiimsStudyMethod]] = {
    "small": {
        **_SIIMS_METHODS,
        "mice_forest": _MICE_FOREST,
        "glm": SiimsStudyMethod("GLM alone", {"method": "glm"}),
        **_REFERENCE_METHODS,
    },
    "nhanes": {
        **{
            name + name_suffix: SiimsStudyMethod(label + label_suffix, options | extra_options)
            for name, (label, options) in _SIIMS_METHODS.items()
            for name_suffix, label_suffix, extra_options in _VARIANTS
        },
        "mice_forest": _MICE_FOREST,
        **_REFERENCE_METHODS,
    },
}
