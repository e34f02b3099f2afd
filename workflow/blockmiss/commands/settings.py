"""Selection of the config that applies to a command."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from blockmiss.commands.terminal import LOCAL_CONFIG, print_messages
from blockmiss.errors import InputError
from blockmiss.pipeline.config import (
    Config,
    build_regression_options,
    get_cohort_paths,
    load_config,
    resolve_config,
)


def load_command_config(parsed: Namespace, cohort: dict[str, Any]) -> Config:
    """Return the config, overridden by `parsed.seed` and by the command line's `cohort` keys.

    The local config's `cohort` section applies only to the table that it names. The `regression`
    section of the result is in the form of sampler options.
    """
    path = parsed.config or (LOCAL_CONFIG if Path(LOCAL_CONFIG).exists() else None)
    config = load_config([path] if path else [])
    description = path or "no config"
    configured_tables = {Path(table).resolve() for table in get_cohort_paths(config)}
    requested_tables = {Path(table).resolve() for table in cohort.get("path", [])}
    if not requested_tables and not configured_tables:
        raise InputError("Name the table, on the command line or as `cohort.path` in the config.")
    if path and not parsed.config and requested_tables and requested_tables != configured_tables:
        config["cohort"] = {}
        description = f"{path} without its `cohort`, which is another table (--config applies it)"
    config = resolve_config(config | {"model": None, "cohort": config["cohort"] | cohort})
    print_messages(f"Using {description}, on {', '.join(get_cohort_paths(config))}.")
    return config | {
        "seed": config["seed"] if parsed.seed is None else parsed.seed,
        "regression": build_regression_options(config),
    }
