"""The variable dictionary: what the user declares about each column."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pandas as pd

from blockmiss.data.expressions import format_membership
from blockmiss.data.rules import Rule
from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike
from blockmiss.formats.source import Dialect, Source
from blockmiss.formats.spreadsheet import remove_formula_escape
from blockmiss.formats.tables import open_source
from blockmiss.formats.value_text import MISSING_VALUE_STRINGS, format_value

TYPES = ("continuous", "ordinal", "binary", "categorical", "tickbox", "ignore")
ROLES = ("weight", "stratum", "psu", "cluster")
NO_CODES = "none"  # under missing_codes: every other value is real
NO_ROLE = "none"  # under role: the column is not a design variable
ALWAYS = "always"  # under only_if: the variable applies to every subject

# The dictionary's columns that set the field of `Entry` with the same name.
SETTING_COLUMNS = (
    "type",
    "category",
    "missing_codes",
    "not_applicable_codes",
    "only_if",
    "only_if_values",
    "minimum",
    "maximum",
    "predictor",
    "derived",
    "otherwise",
    "role",
)
_REMARK_COLUMNS = ("label", "missing", "values", "note")
COLUMNS = ("variable", *SETTING_COLUMNS, *_REMARK_COLUMNS)

_CHOICES = {"type": TYPES, "role": (*ROLES, NO_ROLE), "predictor": ("always", "never")}
_LIST_COLUMNS = ("missing_codes", "not_applicable_codes", "only_if_values")
# A header with one of these words holds remarks, whatever else it resembles.
_REMARK_WORD = re.compile(r"label|note|comment|remark|description")
# Abbreviations and synonyms that are too unlike their header for a similarity ratio.
_HEADER_SYNONYMS = {
    "minimum": re.compile(r"(min|lower)(imum)?(_.*)?"),
    "maximum": re.compile(r"(max|upper)(imum)?(_.*)?"),
    "not_applicable_codes": re.compile(r".*applicable.*"),
    "missing_codes": re.compile(r"(missing|na)_(code|value)s?|codes?"),
    "only_if": re.compile(r"if|condition|skip(_if)?"),
    "type": re.compile(r".*_type|dtype|kind"),
}
# difflib's ratio for one wrong letter in four, as in `tipe`.
_MIN_HEADER_SIMILARITY = 0.75
# A dictionary may have as few columns as its title has cells, so its header is found by name.
_FILE_DIALECT = Dialect(verbatim=True, header_name="variable", decimal=".")
# A number whose comma could also be a thousands separator.
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Entry:
    """One row of the dictionary. docs/dictionary.md describes the `SETTING_COLUMNS`.

    `has_no_role` records `role: none`, for which `role` stays empty. `has_literal_text` says
    whether text such as `NA` is a level: `missing_codes: none` sets it, and None leaves it open.
    """

    type: str = ""
    category: str = ""
    missing_codes: tuple[str, ...] = ()
    not_applicable_codes: tuple[str, ...] = ()
    only_if: str = ""
    only_if_values: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    predictor: str = ""
    derived: str = ""
    otherwise: str = ""
    role: str = ""
    has_no_role: bool = False
    has_literal_text: bool | None = None

    @property
    def condition(self) -> str:
        """`only_if` as an expression, with `only_if_values` if it is a bare name."""
        if self.only_if_values:
            return format_membership(self.only_if, self.only_if_values)
        return "" if self.only_if == ALWAYS else self.only_if

    @property
    def rule(self) -> Rule | None:
        return Rule.from_text(self.condition, self.otherwise, self.derived)


Dictionary = dict[str, Entry]
type DictionaryLike = PathLike | pd.DataFrame | None


def read_dictionary(dictionary: DictionaryLike) -> Dictionary:
    """Read `dictionary` from a file in any table format, or from a frame with the same columns."""
    if dictionary is None:
        return {}
    if isinstance(dictionary, pd.DataFrame):
        source = Source.from_frame("the dictionary", dictionary)
    else:
        source = open_source(dictionary, _FILE_DIALECT)
    headers = _resolve_headers(source)
    entries = {}
    for cells in zip(
        *(source.read_column(name).tolist() for name in headers.values()), strict=True
    ):
        texts = [
            "" if pd.isna(cell) else remove_formula_escape(format_value(cell)) for cell in cells
        ]
        if not any(texts):
            continue
        row = dict(zip(headers, texts, strict=True))
        if (name := row["variable"]) in entries:
            raise InputError(f"{source.display_name} lists {name!r} twice. Keep one row.")
        try:
            entries[name] = _parse_entry(row)
        except InputError as error:
            raise InputError(f"{source.display_name}, variable {name!r}: {error}") from None
    return entries


def _resolve_headers(source: Source) -> dict[str, Any]:
    """Map `variable` and each setting to its header in `source`. Other columns are remarks."""
    known_keys = ("variable", *SETTING_COLUMNS)
    headers: dict[str, Any] = {}
    for header in source.names:
        key = re.sub(r"[\W_]+", "_", str(header).lower()).strip("_")
        if key in headers:
            raise InputError(
                f"{source.display_name}: the columns {headers[key]!r} and {header!r} are both "
                f"`{key}`. "
                "Keep one."
            )
        if key in known_keys:
            headers[key] = header
        elif key not in _REMARK_COLUMNS and not _REMARK_WORD.search(key):
            similar_keys = get_close_matches(key, known_keys, 1, _MIN_HEADER_SIMILARITY)
            similar_keys += [k for k, synonym in _HEADER_SYNONYMS.items() if synonym.fullmatch(key)]
            if similar_keys:
                raise InputError(
                    f"{source.display_name}: unknown column {header!r}. Rename it to "
                    f"`{similar_keys[0]}`, "
                    f"or to `{key}_note` if it holds remarks."
                )
    if "variable" not in headers:
        raise InputError(
            f"{source.display_name} needs a column `variable`, but has {source.names}."
        )
    return headers


def _parse_entry(row: dict[str, str]) -> Entry:
    settings = {
        key: _parse_setting(key, text)
        for key in SETTING_COLUMNS
        if (text := row.get(key, "").strip())
    }
    if settings.get("role") == NO_ROLE:
        settings |= {"role": "", "has_no_role": True}
    if NO_CODES in settings.get("missing_codes", ()):
        settings["has_literal_text"] = True
    entry = Entry(**settings)
    _validate_entry(entry)
    return entry


def _parse_setting(key: str, text: str) -> Any:
    if key in _LIST_COLUMNS:
        return _parse_list(key, text)
    if key in ("minimum", "maximum"):
        return _parse_bound(key, text)
    if key not in _CHOICES:
        return text
    if text.lower() not in _CHOICES[key]:
        raise InputError(f"{key} {text!r} is not one of {', '.join(_CHOICES[key])}.")
    return text.lower()


def _parse_bound(key: str, text: str) -> float | None:
    """Parse `text`, which may have a decimal comma. A missing-value token sets no bound."""
    if text in MISSING_VALUE_STRINGS:
        return None
    if _AMBIGUOUS_COMMA.fullmatch(text):
        raise InputError(
            f"{key} {text!r} may contain a decimal mark or a thousands separator. Write "
            f"{text.replace(',', '.')} or {text.replace(',', '')}."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{key} {text!r} is not a number. Write it like 0.5.") from None


def _parse_list(key: str, text: str) -> tuple[str, ...]:
    """Split `text` at semicolons, and a list of numbers also at commas and spaces."""
    is_numeric = re.fullmatch(r"[-\d.,; ]*\d", text)
    if is_numeric and re.search(r"\d,\d", text):
        raise InputError(
            f"{key} {text!r} is unclear. Put `;` between codes, and write 99.9 with a point."
        )
    items = re.split(r"[;, ]+" if is_numeric else ";", text)
    return tuple(item.strip() for item in items if item.strip())


def _validate_entry(entry: Entry) -> None:
    if entry.only_if_values and not entry.only_if:
        raise InputError("only_if_values needs a column's name under only_if.")
    if entry.otherwise and not entry.condition:
        raise InputError("otherwise needs a condition under only_if.")
    if entry.role and (entry.derived or entry.condition):
        raise InputError(f"a {entry.role} is never imputed, so it takes no rule.")
    _ = entry.rule  # parsing raises InputError for an invalid expression
    if entry.minimum is not None and entry.maximum is not None and entry.minimum >= entry.maximum:
        raise InputError(
            f"the minimum must be below the maximum, but they are {entry.minimum:g} and "
            f"{entry.maximum:g}."
        )
