"""From a family's name to the family."""

from pkgutil import resolve_name

from blockmiss.errors import InputError
from blockmiss.families import FAMILIES
from blockmiss.families.base import Family


def get_family(name: str) -> Family:
    """Return the registered family `name`."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {name!r}.")
    return resolve_name(FAMILIES[name])()
