"""Naming and coding conventions, from the files in config/conventions.

general.yaml applies to every table. Another file applies only to a table that has a column whose
whole name matches that file's `signature`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import yaml

from blockmiss.formats.project_root import PROJECT_ROOT

_DIRECTORY = PROJECT_ROOT / "config" / "conventions"
_GENERAL_FILE_STEM = "general"
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SEPARATORS = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Conventions:
    """The general conventions, and those of `cohorts`, which are stems of file names."""

    cohorts: tuple[str, ...] = ()

    def match_name(self, key: str, name: object) -> bool:
        """Return whether the column `name`, as it is or in snake case, matches pattern `key`."""
        compiled = compile_pattern(key, self.cohorts)
        return bool(compiled.fullmatch(str(name)) or compiled.fullmatch(_to_snake_case(str(name))))

    def match_value(self, key: str, value: float) -> bool:
        """Return whether the digits of `value` match pattern `key`."""
        return bool(compile_pattern(key, self.cohorts).fullmatch(format_code(value)))


def format_code(value: float) -> str:
    """Format `value` with its decimal digits, without the noise of a float32."""
    if value % 1 == 0:
        return f"{value:.0f}"
    short_text = f"{value:.7g}"
    return short_text if float(np.float32(short_text)) == value else str(float(value))


def select_conventions(column_names: Iterable[object]) -> Conventions:
    """Return the conventions of the table that has `column_names`."""
    names = [str(name) for name in column_names]
    cohorts = [
        cohort
        for cohort in _load_files()
        if cohort != _GENERAL_FILE_STEM
        and any(map(compile_pattern("signature", (cohort,)).fullmatch, names))
    ]
    return Conventions(tuple(cohorts))


@cache
def compile_pattern(key: str, cohorts: tuple[str, ...] = ()) -> re.Pattern[str]:
    """Compile the union of the patterns under `key` in general.yaml and in `cohorts`' files."""
    files = [_load_files()[stem] for stem in (_GENERAL_FILE_STEM, *cohorts)]
    alternatives = [f"(?:{file[key]})" for file in files if key in file]
    return re.compile("|".join(alternatives) or "(?!)", re.IGNORECASE)


@cache
def _load_files() -> dict[str, dict[str, str]]:
    paths = sorted(_DIRECTORY.glob("*.yaml"))
    return {path.stem: yaml.safe_load(path.read_bytes()) for path in paths}


def _to_snake_case(name: str) -> str:
    return _SEPARATORS.sub("_", _CAMEL_CASE_BOUNDARY.sub("_", name)).strip("_")
