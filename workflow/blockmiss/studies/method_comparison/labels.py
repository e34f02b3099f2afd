"""The display names of the compared methods."""

FULL_DATA = "full_data"
LABELS = {
    FULL_DATA: "Nothing missing",
    "complete_cases": "Complete cases",
    "mean": "The mean",
    "single": "One filled table",
    "pmm": "pmm, as in mice",
    "cart": "cart, as in mice",
    "default": "blockmiss regress",
}
