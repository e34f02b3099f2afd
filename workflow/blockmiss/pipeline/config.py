"""The config: the defaults merged with the user's overrides, and validated before any job runs."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jsonschema

from blockmiss.errors import InputError
from blockmiss.families import FAMILIES
from blockmiss.formats.files import PathLike
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.imputation import METHODS, SINGLE
from blockmiss.pipeline.yaml_files import NUMBER_PATTERN, read_yaml

Config = dict[str, Any]

DEFAULTS_PATH = PROJECT_ROOT / "config" / "config.yaml"
SCHEMA_PATH = PROJECT_ROOT / "workflow" / "schemas" / "config.schema.yaml"

_KEYWORD_VALUES = {"true": True, "false": False, "null": None}
_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


def load_config(paths: Iterable[PathLike], overrides: Mapping[str, Any] | None = None) -> Config:
    """Merge the files in `paths` and then `overrides`, in order, and resolve the result."""
    merged: Config = {}
    for layer in [*map(read_yaml, paths), overrides or {}]:
        merged = _merge_mappings(merged, layer)
    return resolve_config(merged)


def resolve_config(overrides: Mapping[str, Any]) -> Config:
    """Return the complete, validated config, with the run's name. This is idempotent."""
    config = _merge_mappings(read_yaml(DEFAULTS_PATH), overrides)
    validator = jsonschema.Draft202012Validator(read_yaml(SCHEMA_PATH))
    for error in list(validator.iter_errors(config)):
        _coerce_invalid_string(config, error)
    if error := jsonschema.exceptions.best_match(validator.iter_errors(config)):
        raise InputError(_describe_validation_error(error))
    default_methods = [name for name in SINGLE if name != "auto" or config["cohort"]["path"]]
    config["methods"] = config["methods"] or default_methods
    _validate_methods(config)
    _validate_family(config["regression"]["family"])
    _validate_data_source(config)
    return config | {"name": config["name"] or _derive_run_name(config)}


def _merge_mappings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Merge nested mappings recursively. Any other value in `overrides` replaces the base's."""
    merged = dict(base)
    for key, value in overrides.items():
        base_value = base.get(key)
        if isinstance(value, Mapping) and isinstance(base_value, Mapping | None):
            value = _merge_mappings(base_value or {}, value)
        merged[key] = value
    return merged


def _coerce_invalid_string(config: Config, error: jsonschema.ValidationError) -> None:
    """Convert, in place, a string that the schema rejects to the number or boolean it denotes.

    Nested values of `--config` arrive as strings, and so do `1e-3`, `1_000` and `no` in a file.
    """
    if not isinstance(error.instance, str) or not error.path:
        return
    *parent_keys, last_key = error.path
    container: Any = config
    for key in parent_keys:
        container = container[key]
    text = error.instance
    value = _YAML_BOOLEANS.get(text.lower(), _parse_scalar(text.replace("_", "")))
    if not isinstance(value, str):
        container[last_key] = value


def _parse_scalar(text: str) -> Any:
    if re.fullmatch(r"[+-]?\d+", text):
        return int(text)
    if NUMBER_PATTERN.fullmatch(text):
        return float(text)
    return _KEYWORD_VALUES.get(text.lower(), text)


def parse_options(assignments: list[str]) -> dict[str, Any]:
    """Parse `assignments` such as `k=50`, `learners.income=pmm` and `predictors.income=age,job`."""
    options: dict[str, Any] = {}
    for assignment in assignments:
        name, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"Write the option {assignment!r} as OPTION=VALUE.")
        group, _, variable = name.partition(".")
        if variable:
            value = text.split(",") if group == "predictors" else text
            options.setdefault(group, {})[variable] = value
        elif name == "auxiliaries":
            options["analysis"] = text.split(",")
        else:
            options[name] = _parse_scalar(text)
    return options


def _describe_validation_error(error: jsonschema.ValidationError) -> str:
    location = ".".join(map(str, error.path))
    if error.validator == "additionalProperties":
        valid_keys = list(error.schema["properties"])
        unknown_key = next(str(key) for key in error.instance if key not in valid_keys)
        matches = get_close_matches(unknown_key.lower(), valid_keys, 1)
        hint = (
            f"Did you mean `{matches[0]}`?" if matches else f"The keys are {', '.join(valid_keys)}."
        )
        return f"Unknown config key `{'.'.join(filter(None, [location, unknown_key]))}`. {hint}"
    hint = ""
    if error.validator == "type":
        if "string" in error.validator_value and isinstance(error.instance, int | float):
            hint = " Put it in quotes."
        elif "array" in error.validator_value and isinstance(error.instance, str):
            hint = f" Write a list: [{error.instance}]."
        elif "object" in error.validator_value:
            hint = " Write its keys on the lines below it, indented, as `key: value`."
    return f"Config `{location}`: {error.message}.{hint}"


def _validate_methods(config: Config) -> None:
    for name, imputer in config["imputers"].items():
        if name in (*METHODS, "oracle", "complete"):
            raise InputError(
                f"Config `imputers.{name}`: a built-in method has that name. Rename it."
            )
        if ("python" in imputer) == ("command" in imputer):
            raise InputError(f"Config `imputers.{name}`: give either `python` or `command`.")
    valid_names = [*SINGLE, *config["imputers"]]
    for name in config["methods"]:
        if name not in valid_names:
            raise InputError(
                f"Config `methods`: there is no {name!r}. Choose from {', '.join(valid_names)}."
            )


def _validate_family(family: str | None) -> None:
    if family is not None and family not in FAMILIES:
        raise InputError(
            f"Config `regression.family`: there is no {family!r}. "
            f"Choose from {', '.join(FAMILIES)}."
        )


def _validate_data_source(config: Config) -> None:
    cohort = config["cohort"]
    if cohort["path"] and config["model"]:
        raise InputError(
            "Config: `model` simulates without a cohort. Set it or `cohort.path`, not both."
        )
    if not cohort["path"] and (set_keys := [key for key, value in cohort.items() if value]):
        raise InputError(f"Config: `cohort.{set_keys[0]}` is set, but `cohort.path` is not.")


def _derive_run_name(config: Config) -> str:
    """Return the stem of the cohort or model file, made safe as a directory name."""
    source = [*get_cohort_paths(config), config["model"] or "default"][0]
    stem = Path(Path(source).name.removesuffix(".gz")).stem
    name = re.sub(r"[^\w.-]+", "_", stem).lstrip(".-") or "cohort"
    return f"{name}_" if name == "published" else name  # results/published/ is ours


def resolve_path(path: str) -> str:
    """Expand `~`, `package:NAME/FILE` (in a package) and `project:FILE` (beside the Snakefile)."""
    scheme, _, relative_path = path.partition(":")
    if scheme == "project":
        return str(PROJECT_ROOT / relative_path)
    if scheme != "package":
        return str(Path(path).expanduser())
    package, _, path_in_package = relative_path.partition("/")
    spec = find_spec(package)
    if not spec or not spec.submodule_search_locations:
        raise InputError(f"{path} needs the Python package `{package}`. Install it with pip.")
    return str(Path(next(iter(spec.submodule_search_locations)), path_in_package))


def get_cohort_paths(config: Config) -> list[str]:
    paths = config["cohort"]["path"] or []
    return [resolve_path(path) for path in ([paths] if isinstance(paths, str) else paths)]


def build_read_options(config: Config) -> dict[str, Any]:
    """Return the keyword arguments of `Table.from_files`."""
    dictionary = config["cohort"]["dictionary"]
    return config["cohort"] | {
        "path": get_cohort_paths(config),
        "dictionary": dictionary and resolve_path(dictionary),
    }


def build_regression_options(config: Config) -> dict[str, Any]:
    """Return the `regression` section as sampler options, in which `auxiliaries` is `analysis`."""
    options = dict(config["regression"])
    options["analysis"] = options.pop("auxiliaries")
    return options


def get_method_spec(config: Config, name: str) -> Any:
    """Return a built-in method's `name`, or the entry of `imputers` without its grid."""
    if name not in config["imputers"]:
        return name
    imputer = config["imputers"][name]
    return {"name": name} | {key: value for key, value in imputer.items() if key != "grid"}


def list_input_files(reading: Mapping[str, Any]) -> list[Any]:
    """Return the paths of the tables and the dictionary in `reading`, from `build_read_options`."""
    return [*reading["path"], *filter(None, [reading["dictionary"]])]
