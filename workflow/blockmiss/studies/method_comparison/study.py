"""Replicates of the method comparison."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from blockmiss.studies.method_comparison.compared_methods import apply_methods
from blockmiss.studies.method_comparison.population import Population
from blockmiss.studies.replicates import run_replicates


def run_method_comparison(
    population: Population,
    replicates: Iterable[int],
    *,
    m: int = 5,
    seed: int = 1,
    imputers: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Return one row per replicate, method and term, from `m` imputations per method.

    Every method, including the user's `imputers`, receives the same synthetic datasets from
    `population`.
    """

    def analyze_sample(
        frames: tuple[pd.DataFrame, pd.DataFrame], analysis_seed: int
    ) -> pd.DataFrame:
        full, observed = map(population.build_table, frames)
        spec = replace(population.spec, m=m, seed=analysis_seed)
        return apply_methods(
            full, observed, population.model, spec, population.standard_errors, imputers or {}
        )

    estimates = run_replicates(
        population.sample_dataset, analyze_sample, replicates, seed=seed, stream_names=("trial",)
    )
    # The time is that of all methods together, so it describes no row.
    return estimates.drop(columns="seconds")
