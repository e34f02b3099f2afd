"""`blockmiss regress`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from blockmiss.analysis.running import run_configured_regression
from blockmiss.commands.settings import load_command_config
from blockmiss.commands.terminal import print_messages, render_progress_bar
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.formats.tables import validate_output_paths
from blockmiss.numerics.threads import use_threads
from blockmiss.options import drop_none_values
from blockmiss.pipeline.config import build_read_options, list_input_files, parse_options


def run_regress_command(parsed: Namespace, cohort: dict[str, Any]) -> None:
    """Fit the regression. `parsed` and its `cohort` keys override the config."""
    config = load_command_config(parsed, cohort)
    overrides = drop_none_values(
        formula=parsed.formula,
        family=parsed.family,
        m=parsed.m,
        method=parsed.method,
        standard_errors=parsed.standard_errors,
    )
    configured = config["regression"]
    if parsed.formula not in (
        None,
        configured["formula"],
    ):  # the config's family belongs to its formula
        configured = configured | {"family": None}
    options = configured | overrides | {"seed": config["seed"]} | parse_options(parsed.set)
    if not options["formula"]:
        raise InputError('Give a formula, in quotes, such as "y ~ x + z".')
    if parsed.output and Path(parsed.output).suffix.lower() != ".csv":
        raise InputError(f"Cannot write {parsed.output}. The estimates go in a .csv file.")
    read_options = build_read_options(config)
    validate_output_paths([], filter(None, [parsed.output]), list_input_files(read_options))
    with use_threads(parsed.threads), render_progress_bar():
        table = Table.from_files(**read_options)
        result = run_configured_regression(table, options)
    print_messages(*table.source.notes)
    print(result)
    if parsed.output:
        write_csv(result.side_by_side(), parsed.output, digits=None)
        print_messages(f"Wrote {parsed.output}.")
