"""Reading and writing YAML, without the implicit conversions that corrupt column names."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, write_text
from blockmiss.formats.text import decode_text

NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

_TAG_PREFIX = "tag:yaml.org,2002:"
# The only spellings that keep their type. YAML 1.1 also converts `no`, `31_0`, `010`, `1:30` and
# dates, which can be column names or levels. They stay strings unless the schema needs a type.
_UNAMBIGUOUS_PATTERN = re.compile(
    r"true|false|null|~|<<||[+-]?(0|[1-9]\d*)(\.\d*)?(e[+-]\d+)?|[+-]?\.(\d+|inf)", re.IGNORECASE
)
# These keys hold a method's own options, for which the schema gives no type.
_UNTYPED_KEYS = ("options", "grid")
# Characters that editors substitute for YAML's syntax: a name, and the correction.
_SUBSTITUTED_CHARACTERS = {
    "\t": "a tab. Use spaces",
    "\N{NO-BREAK SPACE}": "a no-break space. Use ordinary spaces",
} | {
    quote: f'the typographic quote {quote} ({unicodedata.name(quote).lower()}). Use " instead'
    for quote in "“”„‘’«»"
}


def read_yaml(path: PathLike) -> dict[str, Any]:
    """Return the mapping in the file `path`, whose keys are strings and must be unique."""
    try:
        text = decode_text(Path(path).read_bytes(), None, str(path))[0]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None:
            return {}
        _normalize_node(root, path, is_untyped=False)
        content = yaml.SafeLoader("").construct_document(root)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(_describe_syntax_error(error, text, path)) from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold settings of the form `key: value`.")
    return content or {}


def write_yaml(path: PathLike, content: dict[str, Any]) -> None:
    write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _normalize_node(node: yaml.Node, path: PathLike, is_untyped: bool) -> None:
    """Validate `node` and its descendants, and correct the tags of ambiguous scalars in place."""
    if isinstance(node, yaml.MappingNode):
        _validate_unique_keys(node, path)
        for key, value in node.value:
            _normalize_node(key, path, is_untyped)
            if key.tag != f"{_TAG_PREFIX}merge":
                key.tag = f"{_TAG_PREFIX}str"
            _normalize_node(value, path, is_untyped or key.value in _UNTYPED_KEYS)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _normalize_node(item, path, is_untyped)
    elif isinstance(node, yaml.ScalarNode) and node.style is None:
        if (first_character := node.value[:1]) in _SUBSTITUTED_CHARACTERS:
            raise InputError(_describe_character(first_character, node.start_mark.line, path))
        if not is_untyped and not _UNAMBIGUOUS_PATTERN.fullmatch(node.value):
            node.tag = f"{_TAG_PREFIX}str"
        elif is_untyped and "e" in node.value.lower() and NUMBER_PATTERN.fullmatch(node.value):
            node.tag = f"{_TAG_PREFIX}float"  # YAML 1.1 reads `1e-3` as a string


def _validate_unique_keys(mapping: yaml.MappingNode, path: PathLike) -> None:
    line_numbers: dict[str, int] = {}
    for key, _ in mapping.value:
        name, line_number = str(key.value), key.start_mark.line + 1
        if name in line_numbers:
            raise InputError(
                f"{path} has the key `{name}` twice, on lines {line_numbers[name]} and "
                f"{line_number}. Merge them, or delete one."
            )
        line_numbers[name] = line_number


def _describe_character(character: str, line_index: int, path: PathLike) -> str:
    return f"{path}, line {line_index + 1}, has {_SUBSTITUTED_CHARACTERS[character]}."


def _describe_syntax_error(error: Exception, text: str, path: PathLike) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"Cannot read {path}: {' '.join(str(error).split())}"
    lines = [*text.splitlines(), ""]
    for line_index, line in enumerate(lines[: error.problem_mark.line + 1]):
        if ":\N{NO-BREAK SPACE}" in line:  # the parser fails only on a later line
            return _describe_character("\N{NO-BREAK SPACE}", line_index, path)
    for mark in filter(None, [error.problem_mark, error.context_mark]):
        for character in lines[mark.line]:
            if character in _SUBSTITUTED_CHARACTERS:
                return _describe_character(character, mark.line, path)
    line_index = error.problem_mark.line
    context = (
        f" {error.context} on line {error.context_mark.line + 1}" if error.context_mark else ""
    )
    return (
        f"Cannot read {path}, line {line_index + 1} ({lines[line_index].strip()!r}): "
        f"{error.problem}{context}. Check its indentation and quotes."
    )
