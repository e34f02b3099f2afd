"""The paper's Tables 1 to 4, and the table of all input columns."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import pandas as pd

from blockmiss.data.dataset import Dataset
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.model import Model


def tabulate_cluster_sizes(dataset: Dataset, blocks: Blocks) -> pd.DataFrame:
    """Return Table 1: each cluster's variable counts by type. Ordinal counts as continuous."""
    kinds = pd.Series([variable.kind for variable in dataset.variables])
    variable_rows = pd.DataFrame(
        {
            "cluster": blocks.assignment,
            "binary": kinds == "binary",
            "categorical": kinds == "categorical",
            "continuous": ~dataset.has_classes,
            "total": 1,
            "missing_rate": dataset.missing_rates,
        }
    )
    totals = variable_rows.groupby("cluster", as_index=False).sum()
    return totals.assign(missing_rate=totals["missing_rate"] / totals["total"])


def tabulate_core_models(model: Model, flag: Literal["best", "chosen"]) -> pd.DataFrame:
    """Return Table 2 (`best`: the λ of maximum AUC) or Table 3 (`chosen`: the λ of `model`)."""
    rows = [
        (
            cluster.label,
            point["penalty"],
            point["auc"],
            point["binary"],
            point["variables"] - point["binary"],
            point["variables"],
        )
        for cluster in model.paper.clusters
        for point in cluster.lasso
        if point[flag]
    ]
    return pd.DataFrame(
        rows, columns=["cluster", "lambda", "auc", "binary", "continuous", "core_variables"]
    )


def tabulate_parameters(model: Model) -> pd.DataFrame:
    """Return Table 4: the missingness parameters of each cluster of `model`."""
    rows = [
        (
            cluster.label,
            cluster.auc,
            len(cluster.core_variables),
            cluster.structured_rate,
            cluster.alpha,
            cluster.beta,
        )
        for cluster in model.paper.clusters
    ]
    return pd.DataFrame(
        rows, columns=["cluster", "auc", "core_variables", "structured_rate", "alpha", "beta"]
    )


# The tables that need only the model, by the name of their Snakemake rule.
MODEL_TABLES: dict[str, Callable[[Model], pd.DataFrame]] = {
    "core_best": partial(tabulate_core_models, flag="best"),
    "core_chosen": partial(tabulate_core_models, flag="chosen"),
    "parameters": tabulate_parameters,
}


def tabulate_variables(
    dataset: Dataset,
    blocks: Blocks,
    model: Model,
    generator: str,
    excluded_columns: list[dict[str, Any]],
) -> pd.DataFrame:
    """Return each input column's type, cluster and missing rate, and any exclusion reason.

    The `left_out` column says why `generator` excludes a variable. `excluded_columns` has the
    `variable` and `reason` of each input column that was not encoded in `dataset`.
    """
    copula_model = model.faithful_for(generator)
    reasons = copula_model.left_out if copula_model else _find_paper_exclusions(model, blocks)
    rows: list[tuple[Any, ...]] = [
        (variable.name, variable.kind, cluster_index, missing_rate, reasons.get(variable.name, ""))
        for variable, cluster_index, missing_rate in zip(
            dataset.variables, blocks.assignment, dataset.missing_rates, strict=True
        )
    ]
    rows += [
        (entry["variable"], "", None, None, entry["reason"])
        for entry in excluded_columns
        if entry["variable"] not in blocks.names
    ]
    table = pd.DataFrame(rows, columns=["variable", "type", "cluster", "missing_rate", "left_out"])
    return table.astype({"cluster": "Int64"})


def _find_paper_exclusions(model: Model, blocks: Blocks) -> dict[str, str]:
    """Return why the paper's generator excludes each non-core variable, or "" if it does not."""
    reasons_by_cluster = {
        entry["cluster"]: f"its cluster is left out: {entry['reason']}"
        for entry in model.paper.left_out
    }
    reasons_by_cluster[0] = (
        "of the baseline, the paper's twins keep only the core (generator: faithful)"
    )
    return {
        name: reasons_by_cluster.get(cluster_index, "")
        for name, cluster_index in zip(blocks.names, blocks.assignment, strict=True)
        if name not in model.paper.core
    }
