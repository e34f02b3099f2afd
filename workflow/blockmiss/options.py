"""Validation of users' arguments against their type annotations."""

from annotationlib import Format
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache, wraps
from inspect import signature
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, Literal, Self, Union, cast, get_args, get_origin

from blockmiss.errors import InputError


@dataclass(frozen=True)
class Constraint:
    """A predicate on a value and its description for error messages, for use in `Annotated`."""

    description: str
    predicate: Callable[[Any], bool]

    def __repr__(self) -> str:
        return self.description


Count = Annotated[int, Constraint("a whole number of at least 1", lambda value: value >= 1)]
Fraction = Annotated[
    float, Constraint("a number above 0 and at most 1", lambda value: 0 < value <= 1)
]
Positive = Annotated[float, Constraint("a number above 0", lambda value: value > 0)]

# For each scalar annotation, the class that its values must have and its description.
_SCALAR_TYPES: dict[Any, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    NoneType: (NoneType, "None"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base class of settings whose fields are validated on construction."""

    def __post_init__(self) -> None:
        for field in fields(self):
            validate_value(field.name, getattr(self, field.name), field.type)

    @classmethod
    def from_mapping(cls, owner: str, options: Mapping[str, Any]) -> Self:
        """Construct from `options`. `owner` names the method in the error for an unknown key."""
        _validate_names(owner, options, [field.name for field in fields(cls)])
        return cls(**options)


def validate_arguments[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` reject unknown keywords, and arguments that violate their annotations."""
    parameters = signature(function, annotation_format=Format.FORWARDREF).parameters
    has_variadic_keywords = any(
        parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()
    )

    @wraps(function)
    def call_validated(*arguments: Any, **keywords: Any) -> Any:
        if not has_variadic_keywords:
            _validate_names(function.__name__, keywords, list(parameters))
        for name, value in (dict(zip(parameters, arguments, strict=False)) | keywords).items():
            if name in parameters:
                validate_value(name, value, parameters[name].annotation)
        return function(*arguments, **keywords)

    return cast(Function, call_validated)


def drop_none_values(**options: Any) -> dict[str, Any]:
    """Return the `options` whose values are not None."""
    return {name: value for name, value in options.items() if value is not None}


def validate_value(name: str, value: Any, annotation: Any) -> None:
    """Raise `InputError` unless `value`, of the parameter `name`, satisfies `annotation`."""
    constraint = _build_constraint(annotation)
    if not constraint.predicate(value):
        raise InputError(f"{name} must be {constraint.description}, not {value!r}.")


def _validate_names(owner: str, options: Mapping[str, Any], valid_names: list[str]) -> None:
    for name in options:
        if name not in valid_names:
            matches = get_close_matches(name, valid_names, 1)
            hint = f" Did you mean {matches[0]!r}?" if matches else ""
            listing = ", ".join(valid_names) or "none"
            raise InputError(f"{owner} has no option {name!r}.{hint} It takes: {listing}.")


@cache
def _build_constraint(annotation: Any) -> Constraint:
    """Translate `annotation`. Any other class accepts every value: its consumer validates it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union:
        alternatives = [_build_constraint(argument) for argument in arguments]
        return Constraint(
            " or ".join(alternative.description for alternative in alternatives),
            lambda value: any(alternative.predicate(value) for alternative in alternatives),
        )
    if origin is Literal:
        return Constraint(
            f"one of {', '.join(arguments)}",
            lambda value: isinstance(value, str) and value in arguments,
        )
    if origin is Annotated:
        base, bound = _build_constraint(arguments[0]), arguments[1]
        return Constraint(
            bound.description, lambda value: base.predicate(value) and bound.predicate(value)
        )
    if origin in (Sequence, list):
        item = _build_item_constraint(arguments[0])
        return Constraint(
            f"a list (each item {item.description})",
            lambda value: _is_list_like(value) and all(map(item.predicate, value)),
        )
    if origin in (Mapping, dict):
        item = _build_item_constraint(arguments[1])
        return Constraint(
            f"a mapping (each value {item.description})",
            lambda value: isinstance(value, Mapping) and all(map(item.predicate, value.values())),
        )
    value_class, description = _SCALAR_TYPES.get(annotation, (object, "of any type"))
    return Constraint(description, lambda value: isinstance(value, value_class))


def _build_item_constraint(annotation: Any) -> Constraint:
    """Strings in a collection are names, and a DataFrame's column names can be numbers."""
    if annotation is str:
        return Constraint("a name", lambda value: isinstance(value, str | Real))
    return _build_constraint(annotation)


def _is_list_like(value: Any) -> bool:
    """Return whether `value` is a list, a tuple, a set, an array, an index or a string."""
    return isinstance(value, Collection) and not isinstance(value, Mapping)
