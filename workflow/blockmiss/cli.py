"""The command line. Each command imports the library when it runs, so that `--help` is fast."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from blockmiss import __version__
from blockmiss.commands.terminal import LOCAL_CONFIG
from blockmiss.errors import InputError
from blockmiss.families import FAMILIES
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.imputation import DEFAULT_MULTIPLE, MULTIPLE, SINGLE
from blockmiss.numerics.usage import disable_final_collection

Handler = Callable[[argparse.Namespace], None]

# The shell's convention for termination by SIGINT: 128 plus the signal number.
_INTERRUPTED_EXIT_CODE = 130
# The options that are also keys of the config's `cohort` section.
_COHORT_OPTIONS = (
    "id",
    "dictionary",
    "include",
    "exclude",
    "missing_codes",
    "separator",
    "decimal",
    "encoding",
    "header_row",
    "sheet",
)


def main(arguments: Sequence[str] | None = None) -> int:
    disable_final_collection()
    parsed = _parse_arguments(arguments)
    try:
        _call_handler(parsed)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_CODE
    return 0


def _call_handler(parsed: argparse.Namespace) -> None:
    """Run the selected command within the process's memory limits."""
    if os.name == "nt":
        raise InputError("blockmiss does not run on Windows. Run it under WSL.")
    from blockmiss.numerics.memory import configure_allocators, describe_memory_error

    configure_allocators()
    try:
        parsed.handler(parsed)
    except MemoryError as error:
        raise InputError(describe_memory_error(error)) from error


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _build_parser()
    parsed, unparsed = parser.parse_known_args(arguments)
    if parsed.handler is _handle_regress:  # its formula may follow an option
        parsed.tables += [argument for argument in unparsed if "~" in argument]
        unparsed = [argument for argument in unparsed if "~" not in argument]
    if unparsed and parsed.handler is not _handle_run:
        parser.error(f"unrecognized arguments: {' '.join(unparsed)}")
    parsed.snakemake_arguments = unparsed
    return parsed


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blockmiss",
        description="Learn how a cohort's data goes missing, and which imputation method to trust.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, handler: Handler, summary: str, epilog: str | None = None
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, epilog=epilog
        )
        subparser.set_defaults(handler=handler)
        return subparser

    init = add_command(
        "init", _handle_init, "Inspect a table, and write a config and a dictionary to edit."
    )
    init.add_argument("tables", nargs="+", metavar="TABLE", help="several are joined on --id")
    _add_model_options(init, "write your regression into the config")
    _add_reading_options(init)

    run = add_command(
        "run",
        _handle_run,
        "Run the study and write report.html.",
        epilog="Targets and all other arguments go to Snakemake: blockmiss run violins --cores 4",
    )
    run.add_argument("--slurm", action="store_true", help="submit the jobs to SLURM")

    impute = add_command("impute", _handle_impute, "Impute a table's missing cells.")
    impute.add_argument("tables", nargs="*", metavar="TABLE", help="default: the config's cohort")
    impute.add_argument("-o", "--output", required=True, help="its suffix sets the format")
    impute.add_argument(
        "--method",
        help=f"{', '.join(SINGLE)}, or one of your `imputers`; with -m, {', '.join(MULTIPLE)}",
    )
    impute.add_argument("-m", type=int, help="make this many imputations, for inference")
    impute.add_argument(
        "--analysis",
        nargs="+",
        metavar="COLUMN",
        help="with -m: your model's variables, always used",
    )
    _add_model_options(
        impute, "with -m: your regression, with which the imputations are then compatible"
    )
    impute.add_argument(
        "--diagnostics", metavar="DIRECTORY", help="with -m: also write traces, R-hat and plots"
    )
    impute.add_argument(
        "--mask", metavar="FILE", help="also write 1 for each imputed cell, 0 for the rest"
    )
    impute.add_argument(
        "--events", metavar="CSV", help="also write the cells that stay missing, and every fallback"
    )
    impute.add_argument("--save", metavar="FILE", help="also save the imputer, to impute new rows")
    impute.add_argument("--using", metavar="FILE", help="impute with a saved imputer")
    _add_imputation_options(impute)

    regress = add_command(
        "regress",
        _handle_regress,
        "Fit a regression by multiple imputation, with the complete cases beside it.",
        epilog='For example: blockmiss regress cohort.dta "ill ~ bmi + age" --family binomial',
    )
    regress.add_argument(
        "tables", nargs="*", metavar="TABLE... FORMULA", help="default: those in the config"
    )
    regress.add_argument(
        "--family", choices=FAMILIES, help="default: linear regression, or Cox's for Surv()"
    )
    regress.add_argument("-o", "--output", metavar="CSV", help="also write the estimates")
    regress.add_argument("-m", type=int, help="the number of imputations (20)")
    regress.add_argument("--method", help=f"{', '.join(MULTIPLE)} ({DEFAULT_MULTIPLE})")
    regress.add_argument(
        "--standard-errors",
        choices=["robust", "model"],
        help="robust (HC3, the default) or model-based; a survey design overrides both",
    )
    _add_imputation_options(regress)

    add_command(
        "defaults", _handle_defaults, "Print every setting, with its default and its meaning."
    )
    return parser


def _add_model_options(parser: argparse.ArgumentParser, formula_help: str) -> None:
    parser.add_argument("--formula", help=f'{formula_help}, such as "y ~ x * z"')
    parser.add_argument("--family", choices=FAMILIES, help="the response family of --formula")


def _add_imputation_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="OPTION=VALUE",
        help="the method's options, such as k=150 or learners.income=pmm",
    )
    parser.add_argument("--seed", type=int)
    parser.add_argument("--threads", type=int, help="default: every available core")
    parser.add_argument("--config", help=f"default: {LOCAL_CONFIG}, if it exists")
    parser.add_argument("--dictionary", metavar="FILE")
    _add_reading_options(parser)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading the table")
    reading.add_argument("--id", metavar="COLUMN", help="the column that identifies a subject")
    reading.add_argument("--include", nargs="+", metavar="COLUMN", help="model only these")
    reading.add_argument("--exclude", nargs="+", metavar="COLUMN", help="do not model these")
    reading.add_argument(
        "--missing-codes", choices=["none"], help="the table has no undeclared missing codes"
    )
    reading.add_argument(
        "--separator",
        type=lambda text: "\t" if text in ("tab", r"\t") else text,
        help="a character, or `tab`; this and the following options are detected unless set",
    )
    reading.add_argument("--decimal", choices=[".", ","], metavar="MARK")
    reading.add_argument("--encoding")
    reading.add_argument("--header-row", type=int, metavar="NUMBER")
    reading.add_argument("--sheet")


def _build_cohort_section(parsed: argparse.Namespace) -> dict[str, Any]:
    """Return the keys of the config's `cohort` section that the command line sets."""
    section = {"path": parsed.tables or None}
    section |= {key: getattr(parsed, key, None) for key in _COHORT_OPTIONS}
    return {key: value for key, value in section.items() if value is not None}


def _limit_arrow_threads(count: int | None) -> None:
    """Limit Arrow's pool, which ignores BLAS limits, to `count` or to the available cores."""
    import pyarrow

    from blockmiss.numerics.threads import get_thread_count, use_threads

    with use_threads(count):
        pyarrow.set_cpu_count(get_thread_count())


def _handle_defaults(_: argparse.Namespace) -> None:
    print((PROJECT_ROOT / "config" / "config.yaml").read_text(encoding="utf-8"), end="")


def _handle_init(parsed: argparse.Namespace) -> None:
    from blockmiss.commands.init import initialize_project
    from blockmiss.numerics.threads import use_threads
    from blockmiss.options import drop_none_values
    from blockmiss.pipeline.config import resolve_config

    cohort = _build_cohort_section(parsed)
    regression = drop_none_values(formula=parsed.formula, family=parsed.family)
    resolve_config({"cohort": cohort, "regression": regression})
    if regression and not parsed.formula:
        raise InputError("--family belongs to a --formula.")
    _limit_arrow_threads(1)  # `init` often runs on a shared login node
    with use_threads(1):
        lines = initialize_project(cohort, regression)
    print(*lines, sep="\n")


def _handle_run(parsed: argparse.Namespace) -> None:
    from blockmiss.commands.run import run_workflow

    run_workflow(parsed.snakemake_arguments, parsed.slurm)


def _handle_impute(parsed: argparse.Namespace) -> None:
    from blockmiss.commands.impute import run_impute_command

    _limit_arrow_threads(parsed.threads)
    run_impute_command(parsed, _build_cohort_section(parsed))


def _handle_regress(parsed: argparse.Namespace) -> None:
    from blockmiss.commands.regress import run_regress_command

    _limit_arrow_threads(parsed.threads)
    last_argument = parsed.tables[-1] if parsed.tables else ""
    has_formula_syntax = "~" in last_argument[1:] or " " in last_argument
    is_formula = has_formula_syntax and not Path(last_argument).exists()
    parsed.formula = parsed.tables.pop() if is_formula else None
    run_regress_command(parsed, _build_cohort_section(parsed))
