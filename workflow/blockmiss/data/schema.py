"""The decisions inferred from a table's columns, so that new rows are encoded identically."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from blockmiss.data.dictionary import NO_CODES, Dictionary, Entry
from blockmiss.data.variable import Variable


@dataclass(frozen=True)
class Schema:
    """How a table is encoded. The field names are keys in saved imputers.

    Attributes:
        variables: The modelled variables.
        dictionary: The declared entries, with the conditions of any detected skip patterns.
        ranges: The minimum and maximum of each numeric variable.
        constants: The value of each column that disclosure control reduced to one level.
        within_clusters: The variables that are constant within each row cluster.
        reasons: By column, why it or its undeclared skip pattern is not imputed.
    """

    variables: tuple[Variable, ...]
    dictionary: Dictionary = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    within_clusters: tuple[str, ...] = ()
    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*(variable.name for variable in self.variables), *self.constants]

    def is_tickbox(self, name: str) -> bool:
        return self.dictionary.get(name, Entry()).type == "tickbox"

    def build_entry_for_new_rows(self, name: str) -> Entry:
        """Return the entry of `name` with an explicit type, so new rows need no type inference."""
        entry = self.dictionary.get(name, Entry())
        variable_type = "continuous" if name in self.ranges else "categorical"
        has_na_level = any(
            variable.name == name and "NA" in variable.levels for variable in self.variables
        )
        return replace(
            entry,
            type="tickbox" if self.is_tickbox(name) else variable_type,
            missing_codes=(*entry.missing_codes, NO_CODES),
            has_literal_text=entry.has_literal_text or has_na_level,
        )

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Schema:
        return cls(
            tuple(map(Variable.from_record, record["variables"])),
            {name: Entry(**entry) for name, entry in record["dictionary"].items()},
            {name: (low, high) for name, (low, high) in record["ranges"].items()},
            record["constants"],
            tuple(record["within_clusters"]),
            record["reasons"],
        )
