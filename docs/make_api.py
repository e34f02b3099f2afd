"""Write api.md from the docstrings: `envs/run python docs/make_api.py`."""

import inspect
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

import blockmiss as bm

INTRODUCTION = """# The Python interface

This page is made from the docstrings, which `help(bm.regress)` shows too. In the examples, `bm` is
`blockmiss`, and `frame` is a table of 200 subjects with missing cells.
"""
# A section of a Google-style docstring. Group 1 is its title, and group 2 its indented body.
SECTION_PATTERN = re.compile(
    r"^(Args|Attributes|Returns|Example):\n((?:(?:    .*)?\n)+)", re.MULTILINE
)


def render_section(section: re.Match[str]) -> str:
    """Convert one match of `SECTION_PATTERN` to Markdown."""
    title, body = section[1], textwrap.dedent(section[2]).strip()
    if title == "Example":
        return f"```pycon\n{body}\n```\n\n"
    body = re.sub(r"\n +", " ", body)
    if title == "Returns":
        return f"**Returns.** {body}\n\n"
    return re.sub(r"(?m)^([\w*]+): ", r"- `\1`: ", body) + "\n\n"


def format_signature(name: str, function: Callable[..., object]) -> str:
    """Return `name` followed by the signature of `function`, without `self` or annotations."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    signature = signature.replace(parameters=parameters, return_annotation=signature.empty)
    return textwrap.fill(f"{name}{signature}", 100, subsequent_indent="    ")


def render_entry(name: str, definition: object, heading_level: int) -> str:
    """Return the Markdown for `definition`, which is a public function, class or class member."""
    text = SECTION_PATTERN.sub(render_section, f"{inspect.getdoc(definition)}\n").strip()
    if inspect.isfunction(definition) or name == "Imputer":
        text = f"```text\n{format_signature(name, definition)}\n```\n\n{text}"
    return f"{'#' * heading_level} `{name}`\n\n{text}\n"


def render_reference() -> str:
    """Return the text of api.md: every public name, and its documented methods and properties."""
    entries = [INTRODUCTION]
    for name in bm.__all__:
        definition = getattr(bm, name)
        entries.append(render_entry(name, definition, heading_level=2))
        members = vars(definition) if inspect.isclass(definition) else {}
        for member_name, member in members.items():
            is_descriptor = callable(getattr(member, "__get__", None))
            if is_descriptor and member.__doc__ and not member_name.startswith("_"):
                entries.append(render_entry(f"{name}.{member_name}", member, heading_level=3))
    return "\n".join(entries)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render_reference(), encoding="utf-8")
