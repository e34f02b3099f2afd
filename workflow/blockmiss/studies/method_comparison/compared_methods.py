"""The missing-data methods that are compared, applied to one synthetic dataset."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from blockmiss.analysis.fitting import ModelFit, StandardErrors, fit_model
from blockmiss.analysis.model import AnalysisModel, BoundModel, bind_model
from blockmiss.analysis.pooling import pool
from blockmiss.analysis.result import tabulate_fit
from blockmiss.analysis.running import impute_encoded, run_regression
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.encoded_table import EncodedTable, encode_table
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.imputation import DEFAULT_SINGLE
from blockmiss.imputation.lookup import build_single_method
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.sampler.spec import ImputationSpec, parse_imputation_spec
from blockmiss.numerics.streams import derive_seed
from blockmiss.studies.method_comparison.labels import FULL_DATA
from blockmiss.studies.method_comparison.mice_options import MICE_OPTIONS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _TableAnalysis:
    """One table and the user's options. Each `estimate_*` returns a row per coefficient."""

    table: Table
    model: AnalysisModel
    spec: ImputationSpec
    standard_errors: StandardErrors

    @cached_property
    def _encoded(self) -> EncodedTable:
        return encode_table(
            self.table, exact=True, required_names=self.model.formula.variable_names
        )

    @cached_property
    def _bound_model(self) -> BoundModel:
        return bind_model(self.model, self._encoded)

    def estimate_from_full_data(self, full: Table) -> pd.DataFrame:
        """Fit `full` with the centers, scales and knots of this table, for the same estimand."""
        encoded = encode_table(full, exact=True, required_names=self.model.formula.variable_names)
        model = bind_model(self.model, encoded)
        # The names differ if a level is never observed. Its term then fails in the other methods.
        if model.coefficient_names == self._bound_model.coefficient_names:
            model = replace(model, design_spec=self._bound_model.design_spec)
        arrays = model.compute_arrays(evaluate_imputation(encoded, None))
        fit = fit_model(model, arrays, self.standard_errors)
        return tabulate_fit(fit, model, self.standard_errors)

    def estimate_from_complete_cases(self) -> pd.DataFrame:
        return self._tabulate_single_fit(None)

    def estimate_by_single_imputation(self, method: str) -> pd.DataFrame:
        return self._tabulate_single_fit(self._impute_once(method, self.spec.seed))

    def estimate_by_repeated_imputation(self, imputer: Any) -> pd.DataFrame:
        """Run a stochastic `imputer` m times, each with a new seed."""
        seeds = [derive_seed(self.spec.seed, index) for index in range(self.spec.m)]
        imputations = (self._impute_once(imputer, seed) for seed in seeds)
        return self._pool_fits(imputations, self.standard_errors)

    def estimate_as_in_mice(self, learner_name: str) -> pd.DataFrame:
        """Impute by chained equations without the formula, and pool model-based variances."""
        options = MICE_OPTIONS | {"m": self.spec.m, "seed": self.spec.seed}
        spec = parse_imputation_spec(learner_name, options)
        return self._pool_fits(impute_encoded(self._encoded, spec).result.imputations, "model")

    def estimate_by_regress(self) -> pd.DataFrame:
        """Run exactly what `blockmiss regress` runs."""
        return run_regression(self.table, self.spec, self.model, self.standard_errors).table

    def _impute_once(self, method: Any, seed: int) -> ImputedValues:
        dataset = self._encoded.dataset
        matrix = FeatureMatrix.from_dataset(dataset)
        if matrix.missing.any():
            build_single_method(method, {}).impute(matrix, seed)
        return [
            variable.project_to_support(values.astype(float))
            for variable, values in zip(
                dataset.variables, matrix.extract_imputed_values(), strict=True
            )
        ]

    def _fit_imputation(
        self, imputed: ImputedValues | None, standard_errors: StandardErrors
    ) -> ModelFit:
        arrays = self._bound_model.compute_arrays(evaluate_imputation(self._encoded, imputed))
        return fit_model(self._bound_model, arrays, standard_errors)

    def _tabulate_single_fit(self, imputed: ImputedValues | None) -> pd.DataFrame:
        fit = self._fit_imputation(imputed, self.standard_errors)
        return tabulate_fit(fit, self._bound_model, self.standard_errors)

    def _pool_fits(
        self, imputations: Iterable[ImputedValues], standard_errors: StandardErrors
    ) -> pd.DataFrame:
        return pool([self._fit_imputation(imputed, standard_errors) for imputed in imputations])


def apply_methods(
    full: Table,
    observed: Table,
    model: AnalysisModel,
    spec: ImputationSpec,
    standard_errors: StandardErrors,
    imputers: Mapping[str, Any],
) -> pd.DataFrame:
    """Return the estimate and interval of each method and term. A method that fails has no rows.

    Args:
        full: The dataset without missing values.
        observed: The same dataset with them. Every method receives all of its columns.
        model: The regression.
        spec: The options of the method `default`. All methods use its `m` and `seed`.
        standard_errors: Those of all methods, except the two that imitate mice.
        imputers: The user's stochastic imputers, by name. Their errors propagate.
    """
    analysis = _TableAnalysis(observed, model, spec, standard_errors)
    estimators: dict[str, Callable[[], pd.DataFrame]] = {
        FULL_DATA: partial(analysis.estimate_from_full_data, full),
        "complete_cases": analysis.estimate_from_complete_cases,
        "mean": partial(analysis.estimate_by_single_imputation, "mean"),
        "single": partial(analysis.estimate_by_single_imputation, DEFAULT_SINGLE),
        "pmm": partial(analysis.estimate_as_in_mice, "pmm"),
        "cart": partial(analysis.estimate_as_in_mice, "cart"),
        "default": analysis.estimate_by_regress,
    }
    for name, imputer in imputers.items():
        estimators[name] = partial(analysis.estimate_by_repeated_imputation, imputer)

    tables = []
    for method, estimate_coefficients in estimators.items():
        try:
            table = estimate_coefficients()
        except InputError as error:
            if method in imputers:
                raise
            log.info("The method %s gave no estimate for this dataset: %s", method, error)
            if method == FULL_DATA:
                # The model cannot be bound to one of the tables, as when it has no event.
                return pd.DataFrame(columns=["term", "method"])
        else:
            tables.append(table[["estimate", "lower", "upper"]].reset_index().assign(method=method))
    return pd.concat(tables, ignore_index=True)
