"""The tables and the methods paragraph that a manuscript needs beside the estimates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from blockmiss import __version__
from blockmiss.analysis.result import RegressionResult
from blockmiss.analysis.sensitivity import list_shiftable_variables
from blockmiss.analysis.summary import get_effect_columns
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.formats.value_text import format_value
from blockmiss.imputation import DEFAULT_MULTIPLE
from blockmiss.imputation.lookup import get_method_class, get_method_name
from blockmiss.imputation.sampler.draws import Draws
from blockmiss.numerics.arrays import BoolArray, Float64Array
from blockmiss.numerics.bits import count_bits

_LEARNER_DESCRIPTIONS = {
    "glm": "a generalised linear model",
    "pmm": "predictive mean matching",
    "cart": "a classification or regression tree",
    "bart": "Bayesian additive regression trees",
} | dict.fromkeys(["forest", "donor_forest", "mice_forest"], "a random forest")
_MAX_DISCRETE_VALUE_COUNT = 5  # so few distinct numbers are likelier a grade than a measurement
_MAX_SHIFTED_VARIABLE_COUNT = 6  # each costs nine fits for every imputation


def tabulate_missing_counts(result: RegressionResult) -> pd.DataFrame:
    """Return a row for each variable of the imputation, with those of the model first."""
    dataset, table = result.draws.encoded.dataset, result.draws.encoded.table
    observed_counts, missing_counts = count_bits(dataset.observed), count_bits(dataset.missing)
    model_names = table.rule_graph.list_with_dependencies(result.model.formula.variable_names)
    columns = {
        "variable": dataset.names,
        "use": np.select(
            [np.isin(dataset.names, model_names), np.isin(dataset.names, result.auxiliaries)],
            ["model", "auxiliary"],
            "design",
        ),
        "observed": observed_counts,
        "missing": missing_counts,
        "percent_missing": (100 * missing_counts / (observed_counts + missing_counts)).round(1),
        "not_applicable": dataset.subject_count - observed_counts - missing_counts,
    }
    return pd.DataFrame(columns).sort_values("use", ascending=False, kind="stable")


def summarize_by_completeness(result: RegressionResult, min_subjects: int) -> pd.DataFrame:
    """Compare the unweighted observed values of the complete and the incomplete subjects.

    No statistic is based on fewer than `min_subjects`. A cluster in the formula has no rows.
    """
    is_complete = _find_included_subjects(result, None)
    is_incomplete = (
        _find_included_subjects(result, result.draws.result.imputations[0]) & ~is_complete
    )
    rows: list[tuple[str, ...]] = [
        ("Subjects", "", f"{is_complete.sum():,}", f"{is_incomplete.sum():,}")
    ]
    for name in result.model.formula.variable_names:
        if name in result.draws.encoded.dataset.names:
            rows += _summarize_variable(result, name, [is_complete, is_incomplete], min_subjects)
    return pd.DataFrame(rows, columns=["variable", "measure", "complete", "incomplete"])


def _find_included_subjects(result: RegressionResult, imputed: ImputedValues | None) -> BoolArray:
    """Return the mask of the subjects in the fit to `imputed`, or of the complete cases."""
    return result.model.compute_arrays(
        evaluate_imputation(result.draws.encoded, imputed)
    ).is_included


def _summarize_variable(
    result: RegressionResult, name: str, group_masks: list[BoolArray], min_subjects: int
) -> Iterator[tuple[str, ...]]:
    """Yield one row for a continuous variable, or one for each level of a discrete one."""
    encoded = result.draws.encoded
    values, levels = _read_observed_values(result, name)
    groups = [values[mask & ~np.isnan(values)] for mask in group_masks]
    if not levels:
        yield name, "mean (SD)", *(_format_mean(group, min_subjects) for group in groups)
    labels = encoded.table.source.get_column_metadata(encoded.columns[name].name).value_labels
    for index, level in enumerate(levels):
        if (values == index).sum() >= min_subjects:
            label = f" = {labels[level]}" if level in labels else ""
            counts = (_format_count(group == index, min_subjects) for group in groups)
            yield name, f"{format_value(level)}{label}: n (%)", *counts


def _read_observed_values(result: RegressionResult, name: str) -> tuple[Float64Array, list[Any]]:
    """Return a discrete variable's level indices and levels, or else its values and no levels."""
    encoded = result.draws.encoded
    variable = encoded.get_variable(name)
    values = variable.encode_values(evaluate_imputation(encoded, None)(name))
    if variable.has_classes:
        return values, list(variable.levels)
    distinct_values = np.unique(values[~np.isnan(values)])
    is_category = name in result.model.formula.category_names.values()
    if len(distinct_values) > _MAX_DISCRETE_VALUE_COUNT and not is_category:
        return values, []
    level_indices = np.where(np.isnan(values), np.nan, distinct_values.searchsorted(values))
    return level_indices, distinct_values.tolist()


def _format_mean(values: Float64Array, min_subjects: int) -> str:
    if len(values) < min_subjects:
        return "too few"
    format_number = partial(np.format_float_positional, precision=4, fractional=False, trim="-")
    return f"{format_number(values.mean())} ({format_number(values.std(ddof=1))})"


def _format_count(has_level: BoolArray, min_subjects: int) -> str:
    if has_level.sum() < min_subjects:
        return f"under {min_subjects}"
    return f"{has_level.sum():,} ({has_level.mean():.1%})"


def tabulate_sensitivities(result: RegressionResult) -> pd.DataFrame:
    """Return the sensitivity analyses of the most missing variables.

    The column `tips` marks a row whose interval leads to another conclusion than without a shift.
    """
    missing_counts = tabulate_missing_counts(result).set_index("variable")["missing"]
    shiftable_names = list_shiftable_variables(result.model, result.draws.encoded)
    names = missing_counts[shiftable_names].nlargest(_MAX_SHIFTED_VARIABLE_COUNT).index
    if names.empty:
        return pd.DataFrame(columns=["variable", "delta", "term", "tips"])
    table = pd.concat({name: result.sensitivity(name) for name in names}, names=["variable"])
    table = table.reset_index("variable").reset_index(drop=True)
    unshifted_signs = table["term"].map(_compute_interval_signs(result.table))
    return table.assign(tips=_compute_interval_signs(table) != unshifted_signs)


def _compute_interval_signs(table: pd.DataFrame) -> pd.Series:
    """Return 1 for an interval above 0, -1 for one below 0, and otherwise 0."""
    return (table["lower"] > 0).astype(int) - (table["upper"] < 0).astype(int)


def format_methods_paragraph(result: RegressionResult, min_subjects: int) -> str:
    """Describe what was run. An event count below `min_subjects` is suppressed."""
    sentences = [*_describe_model(result, min_subjects), _describe_standard_errors(result)]
    if not result.draws.learners:
        return " ".join([*sentences, "No value needed imputation."])
    sentences += [
        _describe_chains(result.draws),
        *_describe_imputation_models(result),
        *_describe_convergence(result.draws),
        "Estimates were pooled by Rubin's rules (Rubin, 1987), with Barnard and Rubin's (1999) "
        "degrees of freedom.",
    ]
    return " ".join(sentences)


def _describe_model(result: RegressionResult, min_subjects: int) -> Iterator[str]:
    model, draws = result.model, result.draws
    yield (
        f"We fitted the {model.family.label} regression {model.formula.text} to "
        f"{result.subjects:,} subjects, of whom {result.complete_cases.attrs['subjects']:,} had "
        "complete data."
    )
    if (effect_name := get_effect_columns(result.table)[0]) != "estimate":
        yield f"Effects are reported as {effect_name.replace('_', ' ')}s."
    incomplete = tabulate_missing_counts(result).query("use == 'model' and missing > 0")
    if counts := [
        f"{row.variable} ({row.missing:,}; {row.percent_missing}%)"
        for row in incomplete.itertuples()
    ]:
        yield f"Values were missing for {', '.join(counts)}."
    if model.response_spec.has_event:
        events = model.compute_arrays(evaluate_imputation(draws.encoded, None)).response[-1]
        event_count = np.nansum(
            events[_find_included_subjects(result, draws.result.imputations[0])]
        )
        text = (
            f"{event_count:,.0f}" if event_count >= min_subjects else f"fewer than {min_subjects}"
        )
        yield f"In all, {text} were observed to have the event."


def _describe_standard_errors(result: RegressionResult) -> str:
    if survey := result.model.survey:
        return f"Standard errors followed the design ({survey.description}), by linearization."
    if result.standard_errors == "robust":
        return "Standard errors were robust (the HC3 sandwich estimator)."
    return "Standard errors were model-based."


def _describe_chains(draws: Draws) -> str:
    sampler = draws.result
    if len(draws) > sampler.chain_count:
        origin = (
            f"from {sampler.chain_count} chains of {sampler.iteration_count} iterations, thinned "
            f"after a burn-in to one imputation in {sampler.spacing} iterations"
        )
    elif sampler.iteration_count > 1:
        origin = f"each from its own chain of {sampler.iteration_count} iterations"
    else:
        origin = "each from its own single pass over the variables"
    return (
        f"Assuming that values were missing at random, we made {len(draws)} imputations with "
        f"blockmiss {__version__}, {origin}."
    )


def _describe_imputation_models(result: RegressionResult) -> Iterator[str]:
    draws = result.draws
    is_default_method = get_method_name(draws.spec.learner) == DEFAULT_MULTIPLE
    # Where only the response is imputed, its model is the user's learner and nothing more.
    imputes_covariates = draws.learners.keys() - set(result.model.formula.response_names)
    has_nonlinear_terms = imputes_covariates or (is_default_method and not draws.spec.learners)
    yield (
        "The imputation model contained the formula's terms"
        f"{', with the nonlinear terms that the data supported' if has_nonlinear_terms else ''}, "
        "so that it was compatible with the substantive model (Bartlett et al., 2015)."
    )
    if is_default_method:
        overridden_names = ", ".join(name for name in draws.spec.learners if name in draws.learners)
        exception = f", except for {overridden_names}," if overridden_names else ""
        yield (
            f"Each variable's model{exception} was chosen on held-out subjects, after sequential "
            "imputation with integrated model selection (Fischer, 2020)."
        )
    names_by_description: dict[str, list[str]] = {}
    for name, learner in draws.learners.items():
        description = _LEARNER_DESCRIPTIONS.get(learner) or get_method_class(learner).label
        names_by_description.setdefault(description, []).append(name)
    uses = [f"{text} for {', '.join(names)}" for text, names in names_by_description.items()]
    yield f"We used {'; and '.join(uses)}."
    if result.auxiliaries:
        yield f"The auxiliary variables were {', '.join(result.auxiliaries)}."
    else:
        yield "No auxiliary variable was used."


def _describe_convergence(draws: Draws) -> Iterator[str]:
    """Yield the largest R-hat of the estimates, unless the chains were too short to have one."""
    if rhats := list(filter(np.isfinite, draws.result.estimate_rhats.values())):
        yield f"The largest split R-hat of the estimates was {max(rhats):.2f}."
