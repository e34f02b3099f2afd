"""Combine the losses files of many jobs into one table of scores and one of costs."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from blockmiss.data.variable import Variable
from blockmiss.formats.files import PathLike
from blockmiss.numerics.arrays import IntArray
from blockmiss.studies.simulation.losses import load_losses
from blockmiss.studies.simulation.measures import compute_measures


def collect_scores(
    jobs: Iterable[tuple[dict[str, Any], PathLike]],
    variables: Sequence[Variable],
    cluster_indices: IntArray,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores and the costs of `jobs`.

    Each job is a pair: the key columns that identify it, and the path of its losses file. The
    `mechanism` column follows the first key column. `cluster_indices` has shape (variable_count,).
    """
    scores, costs = [], []
    for job_keys, path in jobs:
        first_key, *remaining_keys = job_keys.items()
        for mechanism, losses in load_losses(path).items():
            keys = dict([first_key, ("mechanism", mechanism), *remaining_keys])
            measures = compute_measures(losses, variables, cluster_indices)
            scores.append(measures.assign(**keys)[[*keys, *measures]])
            costs.append(
                keys | {"core_seconds": losses.core_seconds, "megabytes": losses.megabytes}
            )
    return pd.concat(scores, ignore_index=True), pd.DataFrame(costs)
