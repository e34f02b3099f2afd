"""A regression after multiple imputation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blockmiss.analysis.fitting import ModelFit, StandardErrors, fit_model
from blockmiss.analysis.model import BoundModel
from blockmiss.analysis.pooling import pool, pool_test, tabulate_intervals
from blockmiss.analysis.sensitivity import build_shift
from blockmiss.analysis.summary import format_summary
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.data.events import format_events, format_names
from blockmiss.errors import InputError
from blockmiss.formats.value_text import format_value
from blockmiss.imputation.sampler.draws import Draws
from blockmiss.numerics.streams import create_rng
from blockmiss.numerics.threads import map_in_parallel

_CONFIDENCE_LEVEL = 0.95
_MAX_DISPERSION = 1.5  # Pearson's, at which Poisson's model-based intervals cover under 90%
_DEFAULT_LOG_ODDS_SHIFT = 2.0  # an odds ratio of 7, beyond what selection plausibly causes


@dataclass(frozen=True, repr=False, eq=False)
class RegressionResult:
    """What `regress` returns. Printing it gives a summary.

    Attributes:
        table: A row for each coefficient, with `pool`'s columns. Logistic, Poisson and Cox models
            also have `odds_ratio`, `rate_ratio` or `hazard_ratio`, with its `_lower` and `_upper`.
            A binary response has `risk_ratio` under `poisson`, or `risk_difference` under
            `gaussian`.
        draws: The completed tables. Only the variables that the model needs are imputed.

    Example:
        >>> result = bm.regress(frame, "sbp ~ bmi + age", m=5)
        >>> result.table.index.tolist(), result.subjects
        (['Intercept', 'bmi', 'age'], 200)
    """

    table: pd.DataFrame
    draws: Draws
    model: BoundModel
    fits: list[ModelFit]
    standard_errors: StandardErrors

    @property
    def subjects(self) -> int:
        """How many subjects the model was fitted to, on average over the imputations."""
        return round(np.mean([fit.subject_count for fit in self.fits]))

    @property
    def auxiliaries(self) -> list[str]:
        """The variables beyond the model that helped to impute it."""
        table = self.draws.encoded.table
        others = (
            table.rule_graph.list_with_dependencies(self.model.formula.variable_names)
            + table.design_variables
        )
        return [name for name in self.draws.encoded.dataset.names if name not in others]

    def _fit_imputation(self, imputed: ImputedValues | None) -> ModelFit:
        arrays = self.model.compute_arrays(evaluate_imputation(self.draws.encoded, imputed))
        return fit_model(self.model, arrays, self.standard_errors)

    @cached_property
    def _complete_case_fit(self) -> ModelFit:
        return self._fit_imputation(None)

    @property
    def complete_cases(self) -> pd.DataFrame:
        """The same model, on the complete subjects alone. `attrs["subjects"]` counts them."""
        table = tabulate_fit(self._complete_case_fit, self.model, self.standard_errors)
        table = _append_effects(table, self.model)
        table.attrs["subjects"] = self._complete_case_fit.subject_count
        return table

    def test(self, *terms: str | Sequence[str]) -> pd.Series:
        """Test that some terms are all zero, by the pooled Wald test that mice calls D1.

        Args:
            *terms: Terms of the formula, such as `x:z` or a category's name, or rows of `table`.

        Returns:
            The F `statistic`, its `df1` and `df2`, the `p_value`, and `riv`.
        """
        category_names = self.model.formula.category_names
        columns_by_term = {
            _normalize_term(":".join(spelling)): columns
            for labels, columns in self.model.design_spec.term_columns.items()
            for spelling in ([category_names.get(label, label) for label in labels], labels)
        }
        names = [name for term in terms for name in ([term] if isinstance(term, str) else term)]
        columns = [
            column
            for name in names
            for column in columns_by_term.get(_normalize_term(name), [name])
        ]
        return pool_test(self.fits, columns)

    def sensitivity(self, variable: str, deltas: Sequence[float] | None = None) -> pd.DataFrame:
        """Estimate again, supposing that a variable's missing values differ from those imputed.

        Args:
            variable: A number or a binary of the model, with missing values.
            deltas: What to add to its imputed values, in its own units, or for a binary to the log
                odds of its later level. By default, nine steps across one SD each way, or across
                two log odds.

        Returns:
            `table`'s columns for each `delta` and `term`.

        Example:
            >>> result = bm.regress(frame, "sbp ~ bmi + age", m=5)
            >>> result.sensitivity("bmi", [-2, 0, 2]).query("term == 'bmi'")["delta"].tolist()
            [-2, 0, 2]
        """
        encoded, rng = self.draws.encoded, create_rng(0, "sensitivity")
        shifts = [
            build_shift(self.model, encoded, variable, imputed, rng)
            for imputed in self.draws.result.imputations
        ]
        if deltas is None:
            is_binary = encoded.get_variable(variable).kind == "binary"
            limit = (
                _DEFAULT_LOG_ODDS_SHIFT
                if is_binary
                else np.nanstd(encoded.columns[variable].numbers)
            )
            deltas = (float(f"{limit:.1g}") * np.linspace(-1, 1, 9)).tolist()
        tables = {
            delta: pool([self._fit_imputation(shift(delta)) for shift in shifts])
            for delta in deltas
        }
        return _append_effects(pd.concat(tables, names=["delta"]), self.model).reset_index()

    def side_by_side(self) -> pd.DataFrame:
        """Join the two analyses.

        Returns:
            `table`, with the term as a column, and then the complete cases' columns.
        """
        return self.table.join(self.complete_cases.add_prefix("complete_cases_")).reset_index()

    @property
    def notes(self) -> list[str]:
        """What a reader of the table should know, in sentences."""
        events = self.draws.events
        events = events[~events["variable"].isin(self.draws.encoded.table.design_variables)]
        return [*self._describe_levels(), *self._describe_estimation(), *format_events(events)]

    def _describe_levels(self) -> Iterator[str]:
        """Name the event. Coefficients are named by their levels' codes, so list any labels."""
        if event := self.model.response_spec.event_description:
            yield f"The event is {event}."
        encoded = self.draws.encoded
        for variable in encoded.dataset.variables:
            if variable.has_classes and variable.name in self.model.formula.variable_names:
                labels = encoded.table.source.get_column_metadata(variable.name).value_labels
                if pairs := [
                    f"{format_value(x)} is {labels[x]!r}" for x in variable.levels if x in labels
                ]:
                    yield f"In {variable.name}, {', '.join(pairs)}."

    def _describe_estimation(self) -> Iterator[str]:
        model = self.model
        if survey := model.survey:
            yield (
                f"Standard errors follow the design ({survey.description}), with "
                f"{self.fits[0].degrees_of_freedom[0]:,.0f} degrees of freedom."
            )
            if single_count := survey.count_single_unit_strata():
                yield (
                    f"Strata with only one PSU: {single_count:,}. Each such PSU is compared with "
                    "the overall mean, which widens the intervals."
                )
        elif self.standard_errors == "robust":
            yield "Standard errors are robust (HC3)."
        elif not model.family.has_dispersion:
            dispersion = np.mean([fit.dispersion for fit in self.fits])
            if model.family.models_counts and dispersion > _MAX_DISPERSION:
                yield (
                    f"The counts vary {dispersion:.1f} times as much as the model's, so these "
                    "intervals are too narrow. Use standard_errors='robust'."
                )
        if count := model.subject_count - self.subjects:
            yield f"{count:,} subjects are left out: they have no weight, or a variable is skipped."
        if learners := self.draws.learners:
            imputed = [f"{name} ({learner})" for name, learner in learners.items()]
            yield f"Imputed: {format_names(imputed)}."
            yield f"Auxiliary variables: {format_names(self.auxiliaries) or 'none helped'}."
        if hint := self.table.attrs.get("hint"):
            yield hint

    def __repr__(self) -> str:
        lines = [
            f"{self.model.formula.text}  ({self.model.family_name})",
            f"{self.subjects:,} subjects, of whom {self._complete_case_fit.subject_count:,} are "
            f"complete; {len(self.fits)} imputations.",
            "",
            format_summary(self.table, self.complete_cases).rename_axis(None).to_string(),
            "",
            *self.notes,
        ]
        return "\n".join(lines)


def analyze_draws(
    draws: Draws, model: BoundModel, standard_errors: StandardErrors
) -> RegressionResult:
    """Fit `model` to each imputation in `draws`, and pool the fits."""
    fits = map_in_parallel(
        lambda imputed: fit_model(
            model,
            model.compute_arrays(evaluate_imputation(draws.encoded, imputed)),
            standard_errors,
        ),
        draws.result.imputations,
    )
    if fits[0].degrees_of_freedom.min() < 1:
        raise InputError(
            f"formula={model.formula.text!r} has {len(model.coefficient_names)} coefficients, and "
            f"its {fits[0].subject_count:,} subjects are too few, or have too few events or PSUs."
        )
    table = _append_effects(pool(fits, level=_CONFIDENCE_LEVEL), model)
    return RegressionResult(table, draws, model, fits, standard_errors)


def tabulate_fit(fit: ModelFit, model: BoundModel, standard_errors: StandardErrors) -> pd.DataFrame:
    """Return one fit's intervals: Student's if its variance is estimated, and otherwise normal."""
    is_estimated = model.family.has_dispersion or model.survey or standard_errors == "robust"
    df = fit.degrees_of_freedom if is_estimated else np.full(len(fit.names), np.inf)
    errors = np.sqrt(fit.covariance.diagonal())
    return tabulate_intervals(fit.names, fit.estimates, errors, df, _CONFIDENCE_LEVEL)


def _append_effects(table: pd.DataFrame, model: BoundModel) -> pd.DataFrame:
    """Add the estimate and its interval under the name of the effect, as a ratio if it is one."""
    family, name = model.family, model.family.ratio_name
    if (
        family.risk_contrast_name
        and model.response_spec.has_event
        and not model.design_spec.offsets
    ):
        name = family.risk_contrast_name
    if name:
        effects = table[["estimate", "lower", "upper"]].to_numpy()
        with np.errstate(over="ignore"):
            table[[name, f"{name}_lower", f"{name}_upper"]] = (
                np.exp(effects) if family.ratio_name else effects
            )
    return table


def _normalize_term(term: str) -> frozenset[str]:
    """Return a key in which spaces, backticks and the order of the factors do not matter."""
    return frozenset(term.replace(" ", "").replace("`", "").split(":"))
