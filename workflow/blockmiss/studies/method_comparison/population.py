"""The population from which the method comparison samples its synthetic datasets."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from blockmiss.analysis.fitting import StandardErrors
from blockmiss.analysis.formula.parsing import Formula
from blockmiss.analysis.model import AnalysisModel, ModelArrays, parse_model
from blockmiss.analysis.result import RegressionResult
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.decoding import build_frame, decode_values
from blockmiss.data.design_summary import list_unit_names
from blockmiss.data.dictionary import ALWAYS, NO_CODES, Dictionary, Entry
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.data.table import Table
from blockmiss.formats.source import ColumnMetadata, Source
from blockmiss.imputation.sampler.spec import ImputationSpec
from blockmiss.numerics.arrays import BoolArray, IntArray
from blockmiss.studies.method_comparison.features import fit_feature_encoder
from blockmiss.studies.method_comparison.missingness import MissingnessModel, fit_missingness_model
from blockmiss.studies.method_comparison.responses import ResponseGenerator, fit_response_generator

_MAX_IMPUTATION_COUNT = 10  # leaves a tenth of one imputation's variance in the population
_MICROSECONDS_PER_DAY = 86_400e6  # cleaned dates and durations are in days
_LEFT_SIDE = re.compile(r"""(`[^`]*`|'[^']*'|"[^"]*"|[^~])*""")  # up to the first unquoted `~`


@dataclass(frozen=True)
class Population:
    """A synthetic dataset has the covariates of one imputation, and random responses and masks.

    Subjects are not resampled, because a tree would find their duplicates. The synthetic response
    is on the scale of the formula's left side, so it has new column names.

    Attributes:
        covariates: The completed tables, stacked, with only the subjects in the user's fit.
        imputation_indices: The imputation that each row is from. Shape (row_count,).
        response_generator: Samples the response.
        missingness: Samples the missing values.
        dictionary: The variable dictionary of a synthetic dataset.
        value_labels: For each column, the label of each code.
        model: The user's regression, with the synthetic response.
        spec: The user's imputation options, with the synthetic response.
        standard_errors: The user's option.
    """

    covariates: pd.DataFrame
    imputation_indices: IntArray
    response_generator: ResponseGenerator
    missingness: MissingnessModel
    dictionary: Dictionary
    value_labels: dict[str, dict[object, str]]
    model: AnalysisModel
    spec: ImputationSpec
    standard_errors: StandardErrors

    def sample_dataset(self, rng: Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a synthetic dataset without missing values, and the same one with them."""
        row_indices = np.flatnonzero(self.imputation_indices == rng.choice(self.imputation_indices))
        response = self.response_generator.simulate_response(self.model.family, row_indices, rng)
        full = self.covariates.iloc[row_indices].reset_index(drop=True)
        full[self.missingness.response_names] = response.T
        return full, self.missingness.mask_cells(full, rng)

    def build_table(self, synthetic_dataset: pd.DataFrame) -> Table:
        """Wrap one of the frames that `sample_dataset` returns."""
        metadata = {
            name: ColumnMetadata(value_labels=labels) for name, labels in self.value_labels.items()
        }
        source = Source.from_frame("a synthetic dataset", synthetic_dataset, metadata)
        return Table(source, self.dictionary, missing_codes=NO_CODES)


def build_population(result: RegressionResult) -> Population:
    """Fit the response and missingness models to the imputations of `result`."""
    encoded, model = result.draws.encoded, result.model
    table, imputations = encoded.table, result.draws.result.imputations[:_MAX_IMPUTATION_COUNT]
    required_names, auxiliary_names = _select_covariates(result)
    names = required_names + auxiliary_names
    response_names = _create_response_names(len(model.formula.response), names)

    arrays, is_included = _stack_arrays(
        [model.compute_arrays(evaluate_imputation(encoded, imputed)) for imputed in imputations]
    )
    imputation_indices, subject_indices = np.nonzero(is_included)
    frames = [_build_completed_frame(encoded, imputed, names) for imputed in imputations]
    covariates = pd.concat(frames)[is_included.ravel()].reset_index(drop=True)

    auxiliaries = covariates[auxiliary_names]
    auxiliary_features = fit_feature_encoder(auxiliaries).encode_frame(auxiliaries)
    first_completed = covariates.copy()
    first_completed[response_names] = arrays.response.T
    first_completed = first_completed.set_axis(subject_indices)[imputation_indices == 0]
    return Population(
        covariates=covariates,
        imputation_indices=imputation_indices,
        response_generator=fit_response_generator(
            model.family, model.response_spec.has_event, arrays, auxiliary_features
        ),
        missingness=_fit_cohort_missingness(result, first_completed, response_names),
        dictionary={name: _convert_entry(table.get_entry(name), names) for name in names}
        | dict.fromkeys(response_names, Entry(only_if=ALWAYS)),
        value_labels={
            name: table.source.get_column_metadata(table.source.names_by_string[name]).value_labels
            for name in names
        },
        model=parse_model(_replace_response(model.formula, response_names), model.family_name),
        spec=_convert_spec(result.draws.spec, model.formula, response_names, names),
        standard_errors=result.standard_errors,
    )


def _select_covariates(result: RegressionResult) -> tuple[list[str], list[str]]:
    """Return the columns that the formula and the design require, and the auxiliaries.

    An auxiliary that depends on the real response would contradict the synthetic one.
    """
    table, formula = result.draws.encoded.table, result.model.formula
    required_names = table.rule_graph.list_with_dependencies(
        [*formula.covariate_names, *table.design_variables]
    )
    excluded_names = set(required_names).union(
        *map(table.rule_graph.list_dependents, formula.response_names)
    )
    return required_names, [name for name in result.auxiliaries if name not in excluded_names]


def _create_response_names(part_count: int, covariate_names: list[str]) -> list[str]:
    """Return a column name for each part of the response, distinct from `covariate_names`."""
    prefix = "synthetic_response_"
    while any(name.startswith(prefix) for name in covariate_names):
        prefix += "_"
    return [f"{prefix}{number}" for number in range(1, part_count + 1)]


def _stack_arrays(imputed_arrays: list[ModelArrays]) -> tuple[ModelArrays, BoolArray]:
    """Return the included subjects of all imputations, and their (imputation, subject) mask."""
    is_included = np.array([arrays.is_included for arrays in imputed_arrays])
    row_mask = is_included.ravel()
    stacked = ModelArrays(
        design=np.hstack([arrays.design for arrays in imputed_arrays])[:, row_mask],
        response=np.hstack([arrays.response for arrays in imputed_arrays])[:, row_mask],
        offset=np.hstack([arrays.offset for arrays in imputed_arrays])[row_mask],
        is_included=row_mask[row_mask],
    )
    return stacked, is_included


def _build_completed_frame(
    encoded: EncodedTable, imputed: ImputedValues, names: list[str]
) -> pd.DataFrame:
    """Return the cleaned and completed columns `names`. Dates stay dates, for the formula."""
    completed = build_frame(encoded, decode_values(encoded, imputed), clean=True).rename(
        columns=str
    )
    frame = pd.DataFrame(index=completed.index)
    for name in names:
        column = encoded.table.read_unconditional_column(name)
        # An ID that has a role is not among the encoded columns.
        frame[name] = completed[name] if name in encoded.columns else column.values
        if column.entry.type == "continuous" and column.is_date:
            frame[name] = (frame[name] * _MICROSECONDS_PER_DAY).round().astype("datetime64[us]")
    return frame


def _fit_cohort_missingness(
    result: RegressionResult, completed: pd.DataFrame, response_names: list[str]
) -> MissingnessModel:
    """Fit the missingness model to one `completed` table, whose index has the subject indices."""
    encoded, table = result.draws.encoded, result.draws.encoded.table
    completed = completed.drop(columns=list_unit_names(table) + table.list_role_columns("stratum"))
    observed_response = result.model.compute_arrays(evaluate_imputation(encoded, None)).response
    is_empty = {
        name: table.read_unconditional_column(name).is_empty
        for name in completed.columns.drop(response_names)
    }
    is_empty |= dict(zip(response_names, np.isnan(observed_response), strict=True))
    missing_mask = pd.DataFrame(is_empty).loc[completed.index] & completed.notna()
    return fit_missingness_model(completed, missing_mask, response_names)


def _convert_entry(entry: Entry, names: list[str]) -> Entry:
    """Remove the missing codes, and any rule that depends on a column outside `names`."""
    entry = replace(entry, missing_codes=(), not_applicable_codes=())
    if entry.rule and set(entry.rule.dependencies) <= set(names):
        return entry
    return replace(entry, only_if=ALWAYS, only_if_values=(), otherwise="", derived="")


def _replace_response(formula: Formula, response_names: list[str]) -> str:
    """Return the text of `formula` with `response_names` on its left side."""
    left_side = f"Surv({', '.join(response_names)})" if formula.is_survival else response_names[0]
    return _LEFT_SIDE.sub(f"{left_side} ", formula.text, count=1)


def _convert_spec(
    spec: ImputationSpec, formula: Formula, response_names: list[str], covariate_names: list[str]
) -> ImputationSpec:
    """Rename the response's variables in `spec`, and remove those that the population lacks."""
    new_names = {
        name: response_name
        for expression, response_name in zip(formula.response, response_names, strict=True)
        for name in expression.variable_names
    }
    new_names |= {name: name for name in covariate_names}

    def rename_variables(names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(new_names[name] for name in names if name in new_names))

    return replace(
        spec,
        analysis=rename_variables(spec.analysis),
        learners={
            new_names[name]: learner for name, learner in spec.learners.items() if name in new_names
        },
        predictors={
            new_names[name]: rename_variables(predictors)
            for name, predictors in spec.predictors.items()
            if name in new_names
        },
    )
