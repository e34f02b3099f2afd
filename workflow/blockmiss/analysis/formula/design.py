"""The design matrix of a formula.

formulaic chooses the contrasts, removes redundant columns and names the rest. The products are
computed here, because the sampler needs them thousands of times, for arrays of candidates.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from blockmiss.analysis.formula.evaluation import ObservedData
from blockmiss.analysis.formula.factors import (
    CategoricalFactor,
    Factor,
    NumericFactor,
    build_factor,
    validate_finite_columns,
)
from blockmiss.analysis.formula.parsing import Formula
from blockmiss.data.expressions import Lookup
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class DesignSpec:
    """A design matrix that was learned once, and can be computed for any values.

    Attributes:
        has_intercept: Whether the formula has one. It is not among the columns.
        term_columns: For each term, given by its factors' labels, the names of its columns.
        factors: Each factor, once for each coding of it that a term uses.
        products: For each group of columns, indices into `factors`.
        offsets: Their sum is added to the linear predictor.
    """

    has_intercept: bool
    term_columns: dict[tuple[str, ...], list[str]]
    factors: list[Factor]
    products: list[list[int]]
    offsets: list[NumericFactor]

    @property
    def column_names(self) -> list[str]:
        return [name for names in self.term_columns.values() for name in names]

    def compute_columns(self, lookup: Lookup) -> list[Float64Array]:
        """Return one array for each of `column_names`. They broadcast together."""
        factor_columns = [factor.compute_columns(lookup) for factor in self.factors]
        return [
            reduce(np.multiply, operands)
            for indices in self.products
            # formulaic varies the first factor's column fastest.
            for operands in product(*(factor_columns[index] for index in reversed(indices)))
        ]

    def compute_offset(self, lookup: Lookup) -> Float64Array:
        return sum((offset.compute_columns(lookup)[0] for offset in self.offsets), np.zeros(1))


def build_design_spec(formula: Formula, observed: ObservedData) -> DesignSpec:
    """Learn the right side of `formula` from `observed`."""
    factors = [build_factor(expression, observed) for expression in formula.factors]
    for factor in factors:
        if isinstance(factor, CategoricalFactor) and len(factor.levels) < 2:
            raise InputError(
                f"{factor.expression.label} has only the level {factor.levels[0]!r} in this "
                "analysis. Remove it from the formula."
            )
    _validate_nesting(formula, factors)
    labels = [f"`{f.label}`" if f.label == INTERCEPT else f.label for f in formula.factors]
    model_spec = _build_model_spec(formula, factors, labels)

    coded_factors: dict[tuple[str, bool], Factor] = {}
    term_columns, products = {}, []
    for term, scoped_terms, column_names in model_spec.structure:
        if str(term) == "1":
            continue
        term_labels = tuple(_restore_labels(factor.expr, labels) for factor in term.factors)
        term_columns[term_labels] = [_restore_labels(name, labels) for name in column_names]
        for scoped_term in scoped_terms:
            keys = [(scoped.factor.expr, scoped.reduced) for scoped in scoped_term.factors]
            coded_factors |= {key: _apply_contrasts(factors, model_spec, *key) for key in keys}
            products.append([list(coded_factors).index(key) for key in keys])

    spec = DesignSpec(
        has_intercept=() in formula.terms,
        term_columns=term_columns,
        factors=list(coded_factors.values()),
        products=products,
        offsets=_build_offsets(formula, observed),
    )
    for factor in [*spec.factors, *spec.offsets]:
        validate_finite_columns(factor, observed)
    for name, count in Counter(spec.column_names).items():
        if count > 1:
            raise InputError(f"Two coefficients would be named {name!r}. Rename that column.")
    return spec


def _validate_nesting(formula: Formula, factors: list[Factor]) -> None:
    """Reject `weight / height`, which looks like a ratio and expands to weight + weight:height."""
    for indices in filter(None, formula.outer_factors):
        if all(isinstance(factors[index], NumericFactor) for index in indices):
            label = formula.factors[indices[0]].label
            raise InputError(
                f"`/` nests terms within a category, but {label} is a number. A ratio is written "
                "I(x / z), and nesting C(x) / z."
            )


def _build_model_spec(formula: Formula, factors: list[Factor], labels: list[str]) -> Any:
    """Return formulaic's specification, in which factor i is called `_factor{i}_`."""
    terms = [":".join(f"_factor{index}_" for index in term) or "1" for term in formula.terms]
    row_count = max((len(getattr(factor, "levels", [0])) for factor in factors), default=1)
    try:
        examples = {
            f"_factor{i}_": factor.build_example(row_count) for i, factor in enumerate(factors)
        }
        matrix = formulaic.Formula(terms, _ordering="none").get_model_matrix(
            pd.DataFrame(index=range(row_count)), examples, output="numpy", na_action="ignore"
        )
    except (FormulaicError, LookupError, TypeError, ValueError) as error:
        cause = _restore_labels(str(error).partition("\n")[0][:300], labels)
        raise InputError(
            f"Cannot build the contrasts of formula={formula.text!r}: {cause}"
        ) from None
    return matrix.model_spec


def _restore_labels(text: str, labels: list[str]) -> str:
    return re.sub(r"_factor(\d+)_", lambda match: labels[int(match[1])], text)


def _apply_contrasts(factors: list[Factor], model_spec: Any, key: str, is_reduced: bool) -> Factor:
    factor = factors[int(key.strip("_").removeprefix("factor"))]
    if isinstance(factor, NumericFactor):
        return factor
    contrasts = model_spec.encoder_state[key][1]["contrasts"]
    coding = np.asarray(contrasts.get_coding_matrix(reduced_rank=is_reduced), float)
    return factor.apply_coding(list(contrasts.levels), coding.T)


def _build_offsets(formula: Formula, observed: ObservedData) -> list[NumericFactor]:
    offsets = []
    for expression in formula.offsets:
        factor = build_factor(expression, observed)
        if not isinstance(factor, NumericFactor) or factor.basis_keys:
            raise InputError(f"{expression.label} must be one column of numbers.")
        offsets.append(factor)
    return offsets
