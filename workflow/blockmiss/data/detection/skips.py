"""Detection of undeclared skip patterns, such as a question on pregnancies that men are not asked.

A *question* is a variable with missing cells. A *filter variable* decides whether it applies.

1. `skip_candidates` tests each question against the levels and the tails of all other variables.
   A candidate is a group of subjects with almost no answers, significant after a Bonferroni
   correction for every question, filter variable and group that could have been tested.
2. The candidate that explains most missing cells is accepted, and the search is repeated on the
   remaining missing cells. A candidate that would make the rules cyclic is excluded.
3. A rare follow-up question has too few answers for that test. If any pattern was found, the
   selection is therefore run again, with the accepted conditions as a short list of hypotheses.

All subjects are used, so the order of the rows is irrelevant. The order of the columns only breaks
exact ties.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.data.detection.skip_candidates import (
    Candidate,
    KnownConditionSearch,
    LevelSearch,
    Search,
    ThresholdSearch,
)
from blockmiss.data.rules import RuleGraph
from blockmiss.numerics.arrays import BitMask
from blockmiss.numerics.bits import count_bits, pack_bits
from blockmiss.numerics.response_rates import compute_max_exceptions

# An upper bound on the probability of any skip pattern in a table that is missing completely at
# random.
FALSE_ALARM_RATE = 1e-4
# The probability that one question is falsely given a condition established for another question.
_KNOWN_CONDITION_FALSE_ALARM_RATE = 0.02
# Filter variables of one question, as in a chain of sex, age, "ever" and "still".
_MAX_FILTER_COUNT = 4
# Answers expected in a presorted tail. Nearly every scan ends earlier; this affects only the speed.
_TAIL_ANSWER_COUNT = 30
# Subjects that callers read from a taller table: enough to show a group of a thousandth of it.
SEARCH_SUBJECT_COUNT = 20_000


@dataclass(frozen=True)
class SkipPattern:
    """A question is unanswered under `skip_condition`, and applies only under `ask_condition`."""

    filter_variable: str
    skip_condition: str
    ask_condition: str


def format_only_if(patterns: list[SkipPattern]) -> str:
    """Return the `only_if` expression of a question with these skip patterns."""
    return " and ".join(pattern.ask_condition for pattern in patterns)


def find_skip_patterns(
    data: Dataset, logic: RuleGraph, names: Iterable[str], excluded_filters: Iterable[str] = ()
) -> dict[str, list[SkipPattern]]:
    """Return the skip patterns of each question that has any, the largest pattern first.

    Args:
        data: The encoded table.
        logic: The declared rules. Together with them, the patterns form no cycle.
        names: The variables to examine as questions.
        excluded_filters: The variables that must not be filter variables.
    """
    question_names, excluded_names = set(names), set(excluded_filters)
    is_usable = data.observed.any(axis=1)
    is_incomplete = is_usable & data.missing.any(axis=1)
    questions = [i for i, n in enumerate(data.names) if is_incomplete[i] and n in question_names]
    filters = [i for i, n in enumerate(data.names) if is_usable[i] and n not in excluded_names]
    if not questions or not filters:
        return {}

    searches = _build_searches(data, questions, filters)
    selection = _select_patterns(data, logic, questions, searches)
    if known_conditions := selection.list_level_conditions():
        min_evidence = np.log(len(known_conditions) / _KNOWN_CONDITION_FALSE_ALARM_RATE)
        searches.append(KnownConditionSearch.from_candidates(data, known_conditions, min_evidence))
        selection = _select_patterns(data, logic, questions, searches)
    return {
        data.names[question]: [selection.build_pattern(question, chosen) for chosen in candidates]
        for question, candidates in sorted(selection.accepted.items())
    }


def _build_searches(data: Dataset, questions: list[int], filters: list[int]) -> list[Search]:
    min_evidence = float(np.log(len(questions) * len(filters) / FALSE_ALARM_RATE))
    discrete_filters = [index for index in filters if data.variables[index].levels]
    continuous_filters = [index for index in filters if not data.variables[index].levels]
    min_answer_count = count_bits(data.observed[questions]).min()
    tail_size = int(_TAIL_ANSWER_COUNT * data.subject_count / min_answer_count)
    return [
        LevelSearch.from_dataset(data, discrete_filters, min_evidence),
        ThresholdSearch.from_dataset(data, continuous_filters, min_evidence, tail_size),
    ]


@dataclass
class _Selection:
    """The candidates accepted so far, by the index of their question, and their consequences.

    `inapplicable` has the cells that are declared or found not to apply, in the shape of
    `data.missing`. `dependents` maps a variable's name to those whose rules refer to it.
    """

    data: Dataset
    accepted: dict[int, list[Candidate]]
    inapplicable: BitMask
    dependents: defaultdict[str, set[str]]

    @classmethod
    def from_rules(cls, data: Dataset, logic: RuleGraph) -> _Selection:
        dependents = defaultdict[str, set[str]](set)
        for name, rule in logic.rules.items():
            for dependency in rule.dependencies:
                dependents[dependency].add(name)
        all_subjects = pack_bits(np.ones(data.subject_count, bool))
        return cls(data, {}, all_subjects & ~(data.observed | data.missing), dependents)

    def choose_candidates(self, question: int, searches: Sequence[Search]) -> list[Candidate]:
        """Greedily choose the candidates that explain the question's missing cells."""
        observed, unexplained = self.data.observed[question], self.data.missing[question]
        chosen: list[Candidate] = []
        while len(chosen) < _MAX_FILTER_COUNT and unexplained.any():
            candidates = [
                candidate
                for search in searches
                for candidate in search.find_candidates(observed, unexplained)
            ]
            if not (candidates := self._exclude_cycles(question, candidates)):
                break
            ranks = [self._rank_candidate(question, c, unexplained) for c in candidates]
            chosen.append(candidates[ranks.index(max(ranks))])
            unexplained = unexplained & ~self._get_skipped_subjects(question, chosen[-1])
        return chosen

    def add_candidates(self, question: int, candidates: list[Candidate]) -> None:
        for candidate in self._exclude_cycles(question, candidates):
            self.accepted.setdefault(question, []).append(candidate)
            self.dependents[self.data.names[candidate.filter_index]].add(self.data.names[question])
            skipped_subjects = self._get_skipped_subjects(question, candidate)
            self.inapplicable[question] |= skipped_subjects & self.data.missing[question]

    def list_level_conditions(self) -> list[Candidate]:
        """Return the distinct accepted conditions on variables with levels."""
        candidates = (candidate for chosen in self.accepted.values() for candidate in chosen)
        variables = self.data.variables
        return list(dict.fromkeys(c for c in candidates if variables[c.filter_index].levels))

    def build_pattern(self, question: int, candidate: Candidate) -> SkipPattern:
        """A comparison is false where its variable does not apply, and its negation is true."""
        ask_condition = candidate.ask_condition
        if not self._is_chained(question, candidate):
            ask_condition = f"not ({candidate.skip_condition})"
        filter_name = self.data.names[candidate.filter_index]
        return SkipPattern(filter_name, candidate.skip_condition, ask_condition)

    def _exclude_cycles(self, question: int, candidates: list[Candidate]) -> list[Candidate]:
        """Remove the candidates whose filter variable depends on the question, even indirectly."""
        pending = [self.data.names[question]]
        descendants = set(pending)
        while pending:
            unvisited = self.dependents[pending.pop()] - descendants
            descendants |= unvisited
            pending += unvisited
        return [c for c in candidates if self.data.names[c.filter_index] not in descendants]

    def _rank_candidate(
        self, question: int, candidate: Candidate, unexplained: BitMask
    ) -> tuple[float, ...]:
        """Return a sort key: the explained cells, then the evidence, then the column order."""
        explained_count = count_bits(self._get_skipped_subjects(question, candidate) & unexplained)
        observed_count = count_bits(self.data.observed[candidate.filter_index])
        return (
            int(explained_count),
            candidate.evidence,
            int(observed_count),
            -candidate.filter_index,
        )

    def _is_chained(self, question: int, candidate: Candidate) -> bool:
        """Return whether the subjects who skip the filter variable also skip the question."""
        observed, missing = self.data.observed[question], self.data.missing[question]
        group = self.inapplicable[candidate.filter_index] & (observed | missing)
        asked = self.data.observed[candidate.filter_index] & ~candidate.skipped_subjects
        response_rate = count_bits(asked & observed) / count_bits(asked & (observed | missing))
        max_exceptions = compute_max_exceptions(float(response_rate * count_bits(group)))
        return bool(count_bits(group & observed) <= max_exceptions)

    def _get_skipped_subjects(self, question: int, candidate: Candidate) -> BitMask:
        if self._is_chained(question, candidate):
            return candidate.skipped_subjects | self.inapplicable[candidate.filter_index]
        return candidate.skipped_subjects


def _select_patterns(
    data: Dataset, logic: RuleGraph, questions: list[int], searches: Sequence[Search]
) -> _Selection:
    """Examine the most observed questions first, which is usually the order along a chain.

    Questions with equally many answers are examined independently of one another. Their candidates
    are then accepted in order of evidence, which decides any cycle among them.
    """
    selection = _Selection.from_rules(data, logic)
    get_answer_count = count_bits(data.observed).item
    for _, tied_questions in groupby(
        sorted(questions, key=get_answer_count, reverse=True), get_answer_count
    ):
        choices = {
            question: candidates
            for question in tied_questions
            if (candidates := selection.choose_candidates(question, searches))
        }
        for question in sorted(choices, key=lambda question: -choices[question][0].evidence):
            selection.add_candidates(question, choices[question])
    return selection
