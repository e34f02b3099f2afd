"""Replicates of one validation scenario, analyzed by the default method and by complete cases."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from blockmiss.studies.estimation import run_regression
from blockmiss.studies.replicates import run_replicates
from blockmiss.studies.validation.further import FURTHER_SCENARIOS
from blockmiss.studies.validation.sample import SampleGenerator, ValidationSample
from blockmiss.studies.validation.scenarios import SIMULATED_SCENARIOS

# The scenarios that need no data files, by their name in the config.
SCENARIOS = SIMULATED_SCENARIOS | FURTHER_SCENARIOS


def run_validation_study(
    scenario: str, generate_sample: SampleGenerator, replicates: Iterable[int], m: int, seed: int
) -> pd.DataFrame:
    """Return one row per replicate, method and scored term, from `m` imputations per replicate.

    A replicate for which `regress` raises `InputError` has no rows.
    """
    estimates = run_replicates(
        generate_sample,
        partial(_analyze_sample, m=m),
        replicates,
        seed=seed,
        stream_names=(scenario,),
        skip_input_errors=True,
    )
    if estimates.empty:
        # Without this column, concatenating the batches would convert `subjects` to floats.
        return estimates.assign(subjects=pd.Series(dtype=int))
    # The complete-case fit is part of the default method's run, and has no separate time.
    seconds = estimates["seconds"].where(estimates["method"] == "default")
    return estimates.assign(scenario=scenario, seconds=seconds)


def _analyze_sample(sample: ValidationSample, seed: int, m: int) -> pd.DataFrame:
    result = run_regression(sample.observed, sample.formula, family=sample.family, m=m, seed=seed)
    tables = {"default": result.table, "complete_cases": result.complete_cases}
    return pd.concat(
        table.loc[list(sample.truth), ["estimate", "lower", "upper"]]
        .reset_index()
        .assign(subjects=len(sample.observed), method=method, truth=list(sample.truth.values()))
        for method, table in tables.items()
    )
