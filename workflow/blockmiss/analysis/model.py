"""The user's regression: first as a specification, and then bound to a table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blockmiss.analysis.formula.design import INTERCEPT, DesignSpec, build_design_spec
from blockmiss.analysis.formula.evaluation import ObservedData, VariableType
from blockmiss.analysis.formula.parsing import Formula, parse_formula
from blockmiss.analysis.formula.response import ResponseSpec, build_response_spec
from blockmiss.analysis.survey import SurveyDesign, build_survey_design
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.data.expressions import Lookup
from blockmiss.errors import InputError
from blockmiss.families.base import Family
from blockmiss.families.lookup import get_family
from blockmiss.numerics.arrays import BoolArray, Float64Array


@dataclass(frozen=True)
class AnalysisModel:
    """A formula and a family. It holds no table."""

    formula: Formula
    family_name: str

    @cached_property
    def family(self) -> Family:
        return get_family(self.family_name)


def parse_model(formula_text: str, family_name: str | None = None) -> AnalysisModel:
    """Return the model. `family_name` defaults to `gaussian`, or to `cox` for `Surv(...)`."""
    formula = parse_formula(formula_text)
    model = AnalysisModel(formula, family_name or ("cox" if formula.is_survival else "gaussian"))
    if formula.is_survival != model.family.is_survival:
        raise InputError(
            f"family={model.family_name!r} does not suit the response {formula.response_label}. "
            "The family `cox`, and no other, takes the response Surv(time, event)."
        )
    return model


@dataclass(frozen=True)
class ModelArrays:
    """A model's numbers for every subject.

    Attributes:
        design: Shape (coefficient_count, subject_count).
        response: Shape (part_count, subject_count).
        offset: Shape (subject_count,).
        is_included: The subjects with all of those finite, and with a positive weight.
    """

    design: Float64Array
    response: Float64Array
    offset: Float64Array
    is_included: BoolArray


@dataclass(frozen=True)
class BoundModel:
    """An `AnalysisModel` with the levels, transforms and survey design of one table."""

    formula: Formula
    family_name: str
    family: Family
    design_spec: DesignSpec
    response_spec: ResponseSpec
    survey: SurveyDesign | None
    subject_count: int

    @property
    def has_intercept(self) -> bool:
        return self.design_spec.has_intercept and not self.family.is_survival

    @property
    def coefficient_names(self) -> list[str]:
        return [INTERCEPT] * self.has_intercept + self.design_spec.column_names

    def compute_arrays(self, lookup: Lookup) -> ModelArrays:
        """Evaluate the formula on the values in `lookup`."""
        columns = [np.ones(1)] * self.has_intercept + self.design_spec.compute_columns(lookup)
        design = self._stack_columns(columns)
        response = self._stack_columns(self.response_spec.compute_columns(lookup))
        offset = np.zeros(self.subject_count) + self.design_spec.compute_offset(lookup)
        with np.errstate(invalid="ignore"):
            is_included = np.isfinite(design.sum(axis=0) + response.sum(axis=0) + offset)
        if self.survey:
            is_included &= self.survey.weights > 0
        return ModelArrays(design, response, offset, is_included)

    def _stack_columns(self, columns: list[Float64Array]) -> Float64Array:
        return np.array([np.broadcast_to(column, self.subject_count) for column in columns])


def bind_model(model: AnalysisModel, encoded: EncodedTable) -> BoundModel:
    """Learn the levels and the transforms of `model` from the observed values in its domain."""
    formula, lookup = model.formula, evaluate_imputation(encoded, None)
    survey = build_survey_design(encoded.table)
    is_in_domain = survey.weights > 0 if survey else np.ones(encoded.dataset.subject_count, bool)
    for name in formula.variable_names:
        if encoded.table.rule_graph.get_rule(name).condition:
            is_in_domain &= ~np.isnan(lookup(name).values) | lookup(name).is_missing
    types = {name: _infer_variable_type(name, encoded) for name in formula.variable_names}
    observed = ObservedData(lookup, types, is_in_domain)
    bound_model = BoundModel(
        formula=formula,
        family_name=model.family_name,
        family=model.family,
        response_spec=build_response_spec(formula, model.family, observed),
        design_spec=build_design_spec(formula, observed),
        survey=survey,
        subject_count=encoded.dataset.subject_count,
    )
    if not bound_model.coefficient_names:
        raise InputError(f"formula={formula.text!r} has no term to estimate.")
    return bound_model


def _infer_variable_type(name: str, encoded: EncodedTable) -> VariableType:
    column = encoded.table.read_unconditional_column(name)
    values = column.values
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = values.cat.categories
        is_boolean = categories.inferred_type == "boolean"
        return VariableType(tuple(categories.tolist()), bool(values.cat.ordered), is_boolean)
    kinds = {variable.name: variable.kind for variable in encoded.dataset.variables}
    is_categorical = kinds.get(name) == "categorical"
    return VariableType(
        levels=tuple(np.unique(values.dropna()).tolist()) if is_categorical else (),
        is_integer=values.dtype.kind in "iu",
        is_date=column.is_date and not pd.api.types.infer_dtype(column.raw).startswith("timedelta"),
    )
