"""The metadata that a frame from `read_table` carries in its `attrs`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from blockmiss.data.design_summary import DesignSummary
from blockmiss.data.dictionary import Dictionary, Entry
from blockmiss.data.value_summary import ValueSummary

# The values are JSON text, because pandas copies attrs at every step and stores them in Parquet.
_DICTIONARY_KEY = "blockmiss_dictionary"
_VALUE_LABELS_KEY = "blockmiss_value_labels"
_VALUE_SUMMARIES_KEY = "blockmiss_value_summaries"
_DESIGN_KEY = "blockmiss_design"
_MISSING_CODES_KEY = "blockmiss_missing_codes"
_ROW_COUNT_KEY = "blockmiss_row_count"


class _RowCount(int):
    """A count that equals any other, since `pd.concat` keeps attrs only if all inputs' are equal.

    Files of different lengths that were read with one dictionary therefore keep it.
    """

    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RowCount) or int(self) == other

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)  # so that a pickled frame opens without this library


class _SummaryText(str):
    """JSON text that equals any other, for the same reason as `_RowCount`."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SummaryText) or str(self) == other

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


@dataclass(frozen=True)
class FrameMetadata:
    """What `read_table` knew of a frame, and its columns do not show.

    Attributes:
        dictionary: The variable dictionary.
        value_labels: For each labelled column, the label of each code.
        missing_codes: The `missing_codes` argument.
        row_count: The file's rows before any filter, or 0 if the frame has no metadata.
        design: The summary of those rows, if they have strata, PSUs or clusters.
        value_summaries: For each labelled column, the values to which its labels apply.
    """

    dictionary: Dictionary = field(default_factory=dict)
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    missing_codes: str | None = None
    row_count: int = 0
    design: DesignSummary | None = None
    value_summaries: dict[str, ValueSummary] = field(default_factory=dict)

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any]) -> FrameMetadata:
        entries = json.loads(attrs.get(_DICTIONARY_KEY, "{}"))
        labels = json.loads(attrs.get(_VALUE_LABELS_KEY, "{}"))
        design = attrs.get(_DESIGN_KEY)
        summaries = json.loads(attrs.get(_VALUE_SUMMARIES_KEY, "{}"))
        return cls(
            {name: Entry(**entry) for name, entry in entries.items()},
            {name: dict(pairs) for name, pairs in labels.items()},
            attrs.get(_MISSING_CODES_KEY),
            int(attrs.get(_ROW_COUNT_KEY, 0)),
            DesignSummary(**json.loads(design)) if design else None,
            {name: ValueSummary(**summary) for name, summary in summaries.items()},
        )

    def to_attrs(self) -> dict[Any, Any]:
        records = {
            _DICTIONARY_KEY: {name: asdict(entry) for name, entry in self.dictionary.items()},
            _VALUE_LABELS_KEY: {
                name: [*pairs.items()] for name, pairs in self.value_labels.items()
            },
            _DESIGN_KEY: self.design and asdict(self.design),
        }
        attrs: dict[str, Any] = {key: json.dumps(value) for key, value in records.items() if value}
        if self.value_summaries:
            summaries = {name: asdict(summary) for name, summary in self.value_summaries.items()}
            attrs[_VALUE_SUMMARIES_KEY] = _SummaryText(json.dumps(summaries))
        if self.missing_codes:
            attrs[_MISSING_CODES_KEY] = self.missing_codes
        return attrs | {_ROW_COUNT_KEY: _RowCount(self.row_count)}
