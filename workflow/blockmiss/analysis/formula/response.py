"""The left side of a formula as numbers, and which of two levels is the event."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from blockmiss.analysis.formula.evaluation import ObservedData
from blockmiss.analysis.formula.expressions import FactorExpression
from blockmiss.analysis.formula.factors import (
    CategoricalFactor,
    Factor,
    build_factor,
    validate_finite_columns,
)
from blockmiss.analysis.formula.parsing import Formula
from blockmiss.data.expressions import Lookup
from blockmiss.errors import InputError
from blockmiss.families.base import Family
from blockmiss.formats.value_text import format_value
from blockmiss.numerics.arrays import Float64Array

_EVENT_WORDS = re.compile(
    r"y|yes|true|dead|died|death|deceased|case|event|positive|ill|present", re.IGNORECASE
)
_NON_EVENT_WORDS = re.compile(
    r"n|no|false|alive|living|surviv(?:ed|or|al)|censored|control|negative|healthy|absent|none",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"(?:no|not|non|without)[ _-](.+)|(.+)[ _-]free")


@dataclass(frozen=True)
class ResponseSpec:
    """A response that was learned once, and can be computed for any values.

    Attributes:
        parts: One factor, or the time and the event.
        has_event: The last part is a 0/1 indicator.
        event_description: Which level is the event, unless the levels are 0 and 1.
    """

    parts: list[Factor]
    has_event: bool = False
    event_description: str = ""

    def compute_columns(self, lookup: Lookup) -> list[Float64Array]:
        """Return one array for each part. They broadcast together."""
        return [part.compute_columns(lookup)[0] for part in self.parts]


def build_response_spec(formula: Formula, family: Family, observed: ObservedData) -> ResponseSpec:
    """Learn the left side of `formula` from `observed`."""
    time_name = formula.response[0].column_name
    if family.is_survival and time_name and observed.types[time_name].is_date:
        raise InputError(
            f"The time {time_name!r} is a date, and not a length of follow-up. Subtract the date "
            f"of "
            "entry, as in Surv(end - start, event)."
        )
    has_event = family.has_event or _is_binary(formula.response[-1], family, observed)
    numeric_parts = formula.response[:-1] if has_event else formula.response
    spec = ResponseSpec([_build_numeric_part(part, observed) for part in numeric_parts])
    if has_event:
        indicator, description = _build_event_indicator(formula.response[-1], family, observed)
        spec = ResponseSpec([*spec.parts, indicator], True, description)
    for part in spec.parts:
        validate_finite_columns(part, observed)
    is_observed = observed.find_observed_subjects(formula.response_names)
    response = np.array(np.broadcast_arrays(*spec.compute_columns(observed.lookup)))
    family.validate_response(response[:, is_observed], formula.response_label)
    return spec


def _is_binary(expression: FactorExpression, family: Family, observed: ObservedData) -> bool:
    """Return whether `family` should model the risk of an event, and not a number."""
    if family.risk_contrast_name is None:
        return False
    factor = build_factor(expression, observed)
    if isinstance(factor, CategoricalFactor):
        return len(factor.levels) == 2
    values = factor.compute_columns(observed.lookup)[0]
    distinct = np.unique(values[observed.subject_mask & np.isfinite(values)]).tolist()
    # A difference is the same under either coding of yes and no, but a ratio is not.
    return distinct == [0, 1] or (distinct == [1, 2] and family.ratio_name is not None)


def _build_numeric_part(expression: FactorExpression, observed: ObservedData) -> Factor:
    factor = build_factor(expression, observed)
    if not isinstance(factor, CategoricalFactor):
        if factor.basis_keys:
            raise InputError(f"The response {expression.label} has several columns.")
        return factor
    if expression.category_call or not all(isinstance(x, int | float) for x in factor.levels):
        raise InputError(
            f"The response {expression.label} is not a number. Name an event, as in "
            f"I({expression.label} == {factor.levels[-1]!r})."
        )
    return factor.apply_coding(list(factor.levels), np.array([factor.levels], float))


def _build_event_indicator(
    expression: FactorExpression, family: Family, observed: ObservedData
) -> tuple[Factor, str]:
    """Return the 0/1 indicator, and the description of the event."""
    factor = build_factor(expression, observed, is_categorical=True)
    assert isinstance(factor, CategoricalFactor)
    levels, label = list(factor.levels), expression.label
    name = expression.column_name
    value_labels = (
        {code: text for text, code in observed.lookup(name).labels.items()} if name else {}
    )
    words = [value_labels.get(level, level) for level in levels]
    signs = [_classify_word(word, [*words, *value_labels.values()]) for word in words]
    is_zero_one = set(levels) <= {0, 1}

    if len(levels) == 1 and family.is_survival:
        if signs[0]:
            return factor.apply_coding(levels, np.array([signs]).clip(0).astype(float)), ""
        # A labelled 1 is an event only if the other code is 0, and not if it is 2.
        if is_zero_one and (0 in value_labels or levels[0] not in value_labels):
            return factor.apply_coding(levels, np.array([levels], float)), ""
    if not expression.variable_names:
        raise InputError(f"The event indicator {label} must be a column, or 1 if none is censored.")
    if len(levels) == 1:
        advice = f" If that is the event, write I({label} == {levels[0]!r})." * family.is_survival
        raise InputError(f"{label} is always {levels[0]!r}, and must have two values.{advice}")
    if len(levels) != 2:
        raise InputError(
            f"{label} has {len(levels)} values, and must have two. Declare its missing_codes, or "
            f"name the event, as in I({label} == {levels[-1]!r})."
        )
    if signs[0] != signs[1]:
        non_event, event = levels if signs[0] < signs[1] else levels[::-1]
    elif is_zero_one or all(isinstance(word, int | float) for word in words):
        non_event, event = sorted(levels)  # the greater number, as in R
    else:
        first, second = (
            repr(level) if word in (level, format_value(level)) else f"{level!r} ({word})"
            for level, word in zip(levels, words, strict=True)
        )
        raise InputError(
            f"{label} is {first} or {second}. Say which is the event, as in "
            f"I({label} == {levels[1]!r})."
        )
    indicator = factor.apply_coding([non_event, event], np.array([[0.0, 1.0]]))
    if (non_event, event) == (0, 1):
        return indicator, ""
    return indicator, f"{label} = {format_value(event)}, against {format_value(non_event)}"


def _classify_word(word: Any, column_words: list[Any]) -> int:
    """Return 1 if `word` names an event, -1 if it names its absence, and else 0.

    Of "X" and "no X" in `column_words`, X is the event, unless it is a word such as "survivor".
    """
    if not isinstance(word, str):
        return 0
    if sign := bool(_EVENT_WORDS.fullmatch(word)) - bool(_NON_EVENT_WORDS.fullmatch(word)):
        return sign
    if base := _remove_negation(word):
        return -_classify_word(base, []) or -(base in {str(w).lower() for w in column_words})
    return int(word.lower() in {_remove_negation(str(other)) for other in column_words})


def _remove_negation(word: str) -> str:
    """Return the lowercase X of "no X", "non-X" or "X-free", or "" if `word` is no negation."""
    match = _NEGATION.fullmatch(word.lower())
    return match[1] or match[2] if match else ""
