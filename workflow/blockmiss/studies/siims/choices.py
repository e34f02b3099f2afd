"""How often SIIMS chooses each learner."""

import pandas as pd

from blockmiss.studies.performance import DESIGN_COLUMNS

# Marks the columns of a study's estimates that hold a learner's count.
_COUNT_PREFIX = "chose_"


def count_choices(traces: pd.DataFrame) -> dict[str, int]:
    """Return the count of each learner in `Draws.traces`, keyed by its column name."""
    return traces["learner"].value_counts().add_prefix(_COUNT_PREFIX).to_dict()


def tabulate_choices(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return choices.csv: each learner's mean fraction of the choices, by design cell."""
    counts = (
        estimates.drop_duplicates([*DESIGN_COLUMNS, "replicate"])
        .set_index(DESIGN_COLUMNS)
        .filter(like=_COUNT_PREFIX)
        .dropna(how="all")
    )
    fractions = (
        counts.fillna(0)
        .div(counts.sum(axis=1), axis=0)
        .rename(columns=lambda name: name.removeprefix(_COUNT_PREFIX))
        .rename_axis(columns="learner")
    )
    groups = fractions.stack().groupby([*DESIGN_COLUMNS, "learner"], sort=False)
    return groups.agg(share="mean", share_mcse="sem").reset_index()
