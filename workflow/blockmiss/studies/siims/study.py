"""Replicates of one method in one design cell of a SIIMS study."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.analysis.pooling import pool
from blockmiss.studies.estimation import run_multiple_imputation
from blockmiss.studies.replicates import run_replicates
from blockmiss.studies.siims import nhanes, small
from blockmiss.studies.siims.choices import count_choices
from blockmiss.studies.siims.methods import METHODS
from blockmiss.studies.siims.sample import SiimsSample, fit_least_squares

_ESTIMATE_COLUMNS = ["estimate", "std_error", "lower", "upper"]


def run_siims_study(
    scenario: str,
    subject_count: int,
    method: str,
    replicates: Iterable[int],
    *,
    adults: pd.DataFrame | None = None,
    seed: int = 1,
    **sampler_options: Any,
) -> pd.DataFrame:
    """Return one row per replicate and coefficient. Every method receives the same samples.

    Samples come from `adults` (the NHANES study) or, if that is None, from the small simulation.
    `method` is a key of that study's `METHODS`. `sampler_options` go to `multiply_impute`.
    """
    if adults is None:
        study = "small"
        generate_sample = partial(small.draw_sample, scenario, subject_count)
    else:
        study = "nhanes"
        generate_sample = partial(nhanes.draw_sample, adults, scenario, subject_count)
    method_options = METHODS[study][method].options

    def analyze_sample(sample: SiimsSample, analysis_seed: int) -> pd.DataFrame:
        if method_options:
            options: dict[str, Any] = method_options | sampler_options | {"seed": analysis_seed}
            estimates = _estimate_with_imputation(sample, **options)
        else:
            frame = sample.full if method == "full_data" else sample.observed
            estimates = _estimate_without_imputation(frame, sample.truth.index[1:].tolist())
        return estimates.assign(term=sample.truth.index, truth=sample.truth.to_numpy())

    estimates = run_replicates(
        generate_sample,
        analyze_sample,
        replicates,
        seed=seed,
        stream_names=(scenario, subject_count),
        analysis_stream_name=method,
    )
    return estimates.assign(scenario=scenario, subjects=subject_count, method=method)


def _estimate_with_imputation(sample: SiimsSample, method: str, **options: Any) -> pd.DataFrame:
    """Return the pooled estimates and, for SIIMS, how often it chose each learner."""
    outcome, covariates = sample.observed.columns[0], sample.truth.index[1:].tolist()
    draws = run_multiple_imputation(
        sample.observed, method, analysis=[outcome, *covariates], **options
    )
    estimates = pool(fit_least_squares(frame, covariates) for frame in draws)[_ESTIMATE_COLUMNS]
    return estimates.assign(**count_choices(draws.traces)) if method == "siims" else estimates


def _estimate_without_imputation(frame: pd.DataFrame, covariates: list[str]) -> pd.DataFrame:
    fit = fit_least_squares(frame, covariates)
    values = np.column_stack([fit.params, fit.bse, fit.conf_int()])
    return pd.DataFrame(values, columns=_ESTIMATE_COLUMNS)
