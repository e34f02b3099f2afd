"""Pattern-mixture sensitivity analysis: the missing values differ from those imputed by a shift."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from blockmiss.analysis.model import BoundModel
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.errors import InputError
from blockmiss.families.binomial import Binomial
from blockmiss.numerics.arrays import Float64Array, FloatArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.designs import build_standardized_design

type Shift = Callable[[float], ImputedValues]

_PRIOR_PRECISION = 0.1  # of the logistic coefficients; it only guards against separation


def list_shiftable_variables(model: BoundModel, encoded: EncodedTable) -> list[str]:
    """Return the model's variables, or their operands, that are imputed as numbers or binaries."""
    dataset, rule_graph = encoded.dataset, encoded.table.rule_graph
    model_names = rule_graph.list_with_dependencies(model.formula.variable_names)
    return [
        variable.name
        for variable, missing in zip(dataset.variables, dataset.missing, strict=True)
        if variable.name in model_names and missing.any() and variable.kind != "categorical"
        if variable.kind == "binary" or variable.name not in model.formula.category_names.values()
        if not rule_graph.get_rule(variable.name).derivation
    ]


def build_shift(
    model: BoundModel,
    encoded: EncodedTable,
    name: str,
    imputed: ImputedValues,
    rng: np.random.Generator,
) -> Shift:
    """Return a function from a delta to `imputed` with the values of `name` shifted by it."""
    if name not in (shiftable := list_shiftable_variables(model, encoded)):
        raise InputError(
            f"{name!r} cannot be shifted. Choose among the model's imputed numbers and binaries: "
            f"{', '.join(shiftable) or 'it has none'}."
        )
    index = encoded.variable_indices[name]
    if encoded.dataset.variables[index].kind == "binary":
        return _build_log_odds_shift(encoded, index, imputed, rng)
    return _build_numeric_shift(model, encoded, index, imputed)


def _build_numeric_shift(
    model: BoundModel, encoded: EncodedTable, index: int, imputed: ImputedValues
) -> Shift:
    variable, subjects = (
        encoded.dataset.variables[index],
        find_set_bits(encoded.dataset.missing[index]),
    )
    values, (low, high) = (
        evaluate_imputation(encoded, imputed)(variable.name).values,
        variable.bounds,
    )
    minimum, maximum = np.nanmin(values), np.nanmax(values)
    low = minimum if low == 0 else low  # a logarithm near 0 would outweigh all other subjects

    def shift_values(delta: float) -> ImputedValues:
        shifted = (imputed[index] + delta).clip(low, high)
        # Where the formula has no value, as in log(x - 5), the subject would be dropped silently.
        arrays = model.compute_arrays(
            evaluate_imputation(encoded, _replace_values(imputed, index, shifted))
        )
        shifted = np.where(arrays.is_included[subjects], shifted, shifted.clip(minimum, maximum))
        return _replace_values(imputed, index, shifted)

    return shift_values


def _build_log_odds_shift(
    encoded: EncodedTable, index: int, imputed: ImputedValues, rng: np.random.Generator
) -> Shift:
    """Each cell keeps a uniform number that could have given its value, so a shift of 0 is none."""
    log_odds = _estimate_log_odds(encoded, index, imputed)
    probabilities, uniforms = expit(log_odds), rng.random(len(log_odds))
    uniforms = np.where(
        imputed[index] == 1,
        probabilities * uniforms,
        probabilities + (1 - probabilities) * uniforms,
    )
    return lambda delta: _replace_values(imputed, index, 1.0 * (uniforms < expit(log_odds + delta)))


def _replace_values(imputed: ImputedValues, index: int, values: FloatArray) -> ImputedValues:
    return [*imputed[:index], values, *imputed[index + 1 :]]


def _estimate_log_odds(encoded: EncodedTable, index: int, imputed: ImputedValues) -> Float64Array:
    """Return the imputed cells' log odds, by logistic regression on all the other variables."""
    dataset, lookup, name = (
        encoded.dataset,
        evaluate_imputation(encoded, imputed),
        encoded.dataset.names[index],
    )
    excluded, features = (name, *encoded.table.rule_graph.list_dependents(name)), []
    for variable in dataset.variables:
        if variable.name not in excluded:
            codes = variable.encode_values(lookup(variable.name))
            features += (
                [codes]
                if variable.feature_count == 1
                else [*np.equal.outer(range(variable.feature_count), codes)]
            )
    design = build_standardized_design(np.array(features, float).reshape(-1, dataset.subject_count))
    target = dataset.variables[index].encode_values(lookup(name))
    is_known = ~np.isnan(target)
    likelihood = Binomial().build_likelihood(design[:, is_known], target[None, is_known])
    coefficients = likelihood.find_posterior_mode(_PRIOR_PRECISION).parameters
    return coefficients @ design[:, find_set_bits(dataset.missing[index])]
