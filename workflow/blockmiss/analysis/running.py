"""From a table and typed options to imputations, and from those to a pooled regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from blockmiss.analysis.fitting import StandardErrors
from blockmiss.analysis.model import AnalysisModel, BoundModel, bind_model, parse_model
from blockmiss.analysis.preparation import exclude_uninformative_weights, prepare_table
from blockmiss.analysis.result import RegressionResult, analyze_draws
from blockmiss.analysis.substantive_model import RegressionAdapter
from blockmiss.data.encoded_table import EncodedTable, encode_table
from blockmiss.data.events import LogEntry
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.imputation.sampler.draws import Draws
from blockmiss.imputation.sampler.run import sample_imputations
from blockmiss.imputation.sampler.spec import ImputationSpec, parse_imputation_spec
from blockmiss.options import validate_value


def parse_options(
    method: str, options: Mapping[str, Any]
) -> tuple[ImputationSpec, AnalysisModel | None]:
    """Convert the options of a command or config: the sampler's, the method's and the model's."""
    options = dict(options)
    formula, family = options.pop("formula", None), options.pop("family", None)
    if family and not formula:
        raise InputError(f"family={family!r} belongs to a formula. Give both, or neither.")
    return parse_imputation_spec(method, options), parse_model(formula, family) if formula else None


def run_imputation(
    table: Table,
    spec: ImputationSpec,
    model: AnalysisModel | None = None,
    template: pd.DataFrame | None = None,
) -> Draws:
    """Impute `table`. With a `model`, impute only what it needs, compatibly with it.

    The completed frames take the index and the attrs of `template`.
    """
    table.require_design()
    if model is None:
        return impute_encoded(
            encode_table(table, exact=True, detect_skips=True), spec, None, template
        )
    encoded = prepare_table(table, model.formula, spec)
    log_entries = [
        LogEntry(str(name), "not imputed: the formula does not need it", int(missing_count))
        for name in table.source.names
        if table.is_selected(name) and str(name) not in encoded.columns
        if (missing_count := table.read_raw_column(name).isna().sum())
    ]
    encoded = encoded.append_log_entries(log_entries)
    return impute_encoded(encoded, spec, bind_model(model, encoded), template)


def run_regression(
    table: Table,
    spec: ImputationSpec,
    model: AnalysisModel,
    standard_errors: StandardErrors = "robust",
    template: pd.DataFrame | None = None,
) -> RegressionResult:
    """Impute what `model` needs, fit it to each imputation, and pool the fits."""
    if spec.m < 2:
        raise InputError(f"Pooling needs at least two imputations, not m={spec.m}.")
    table.require_design()
    encoded = prepare_table(table, model.formula, spec)
    bound_model = bind_model(model, encoded)
    draws = impute_encoded(encoded, spec, bound_model, template)
    return analyze_draws(draws, bound_model, standard_errors)


def run_configured_regression(table: Table, options: Mapping[str, Any]) -> RegressionResult:
    """Run the regression of a config's `regression` section, with a `seed`."""
    options = dict(options)
    standard_errors = options.pop("standard_errors", "robust")
    validate_value("standard_errors", standard_errors, StandardErrors)
    spec, model = parse_options(options.pop("method"), options)
    if model is None:
        raise InputError(
            'Give a formula, such as "y ~ x + z". In a config it goes under `regression`.'
        )
    return run_regression(table, spec, model, standard_errors)


def impute_encoded(
    encoded: EncodedTable,
    spec: ImputationSpec,
    model: BoundModel | None = None,
    template: pd.DataFrame | None = None,
) -> Draws:
    """Impute a table that is already encoded. The variables of a `model` always predict."""
    for option, names in spec.variables_by_option.items():
        encoded.table.require_columns(names, f"`{option}`")
        if absent := [name for name in names if name not in encoded.dataset.names]:
            raise InputError(
                f"The {option} variable {absent[0]!r} is excluded or cannot be modelled. "
                "Give it a type in the dictionary, or leave it out."
            )
    if model is None:
        return Draws(
            encoded, spec, sample_imputations(encoded.dataset, encoded.constraints, spec), template
        )
    analysis = [*model.formula.variable_names, *spec.analysis]
    k = None if spec.k == "auto" else spec.k
    result = sample_imputations(
        exclude_uninformative_weights(encoded, model.formula),
        encoded.constraints,
        replace(spec, analysis=analysis, k=k),
        RegressionAdapter(model),
    )
    return Draws(encoded, spec, result, template)
