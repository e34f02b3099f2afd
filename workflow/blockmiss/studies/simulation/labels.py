"""Display names for the figures and the report. A candidate is a method with one setting."""

from blockmiss.imputation import METHODS
from blockmiss.imputation.lookup import get_method_class

MECHANISM_LABELS = {"structured": "Structured", "mcar": "MCAR", "mnar": "MNAR"}
MASKING_LABELS = {"patterns": "Copied patterns", "random": "At random"}
MEASURE_LABELS = {"mse": "Continuous: MSE", "balanced_accuracy": "Binary: balanced accuracy"}
# The references that the studies compare with, which are not in METHODS.
_REFERENCE_LABELS = {"complete": "Complete variables", "oracle": "Oracle (ceiling)"}


def get_method_label(method: str) -> str:
    """Return the display name of `method`. A user-defined imputer keeps its name."""
    if method in METHODS:
        return get_method_class(method).label
    return _REFERENCE_LABELS.get(method, method)


def format_candidate_label(method: str, setting: str) -> str:
    """Return the display name of `method` with `setting`, such as `k=5,selection=mixed` or ""."""
    labels = [get_method_label(method), _format_setting(method, setting)]
    return ", ".join(label for label in labels if label)


def _format_setting(method: str, setting: str) -> str:
    if method not in METHODS or not setting:
        return setting
    assignments = (assignment.partition("=") for assignment in setting.split(","))
    return get_method_class(method).describe_setting(
        {name: value for name, _, value in assignments}
    )
