"""Resolution of a method's name, or of a custom imputer, to a method object."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from blockmiss.errors import InputError
from blockmiss.imputation import METHODS, MULTIPLE, SINGLE
from blockmiss.imputation.contract import Learner, Method, SingleMethod

_EXTERNAL_CLASS_PATH = "blockmiss.imputation.single.external:External"


def get_method_class(name: str) -> type[Method]:
    """Return the class of the method `name`. An unregistered name is one of the `imputers`."""
    return resolve_name(METHODS.get(name, _EXTERNAL_CLASS_PATH))


def build_single_method(method: Any, options: Mapping[str, Any]) -> SingleMethod:
    """`method` is a built-in name, an entry of the config's `imputers`, or a Python callable."""
    if not isinstance(method, str):
        return resolve_name(_EXTERNAL_CLASS_PATH)(target=method, options=dict(options))
    if method in MULTIPLE:
        raise InputError(
            f"method={method!r} is for multiple imputation: give -m, or call `multiply_impute`."
        )
    if method not in SINGLE:
        raise InputError(f"There is no method {method!r}. Choose one of {', '.join(SINGLE)}.")
    return resolve_name(METHODS[method]).from_mapping(method, options)


def build_learner(method: Any, options: Mapping[str, Any]) -> Learner:
    """Return the multiple imputation method named `method`, configured with `options`."""
    if method not in MULTIPLE:
        raise InputError(
            f"method={method!r} is not a multiple imputation method. Choose one of "
            f"{', '.join(MULTIPLE)}."
        )
    return resolve_name(METHODS[method]).from_mapping(method, options)


def get_method_name(method: Method) -> str:
    """Return the registered name of `method`, or "" for a custom method."""
    class_path = f"{type(method).__module__}:{type(method).__name__}"
    return next((name for name, path in METHODS.items() if path == class_path), "")
