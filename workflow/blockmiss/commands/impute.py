"""`blockmiss impute`: method selection and terminal output."""

from argparse import Namespace
from typing import Any

from blockmiss.commands.file_imputation import OutputPaths, impute_file
from blockmiss.commands.settings import load_command_config
from blockmiss.commands.terminal import print_messages, render_progress_bar
from blockmiss.data.events import format_events
from blockmiss.errors import InputError
from blockmiss.imputation import DEFAULT_MULTIPLE
from blockmiss.numerics.threads import use_threads
from blockmiss.options import drop_none_values
from blockmiss.pipeline.config import build_read_options, get_method_spec, parse_options

_SINGLE_IMPUTATION_ADVICE = (
    "Inference needs multiple imputation: use `blockmiss regress`, or give -m. For prediction, "
    "exclude the outcome, --save an imputer from the training rows, and impute the others "
    "--using it."
)
_MULTIPLE_IMPUTATION_ADVICE = (
    "Fit your model to each imputation and pool the fits. The one numbered 0 is the original."
)


def run_impute_command(parsed: Namespace, cohort: dict[str, Any]) -> None:
    """`cohort` holds the keys of the config's `cohort` section that the command line sets."""
    config = load_command_config(parsed, cohort)
    configured_method = config["impute"]["method"]
    method = parsed.method or (configured_method if parsed.m is None else DEFAULT_MULTIPLE)
    options = config["impute"]["options"] if method == configured_method else {}
    model_options = drop_none_values(
        analysis=parsed.analysis, formula=parsed.formula, family=parsed.family
    )
    options = options | model_options | drop_none_values(m=parsed.m) | parse_options(parsed.set)
    is_multiple = "m" in options
    _validate_flags(
        parsed, [*model_options, *drop_none_values(diagnostics=parsed.diagnostics)], is_multiple
    )
    destinations = OutputPaths(
        parsed.output, parsed.mask, parsed.events, parsed.diagnostics, parsed.save
    )
    with use_threads(parsed.threads), render_progress_bar():
        result = impute_file(
            build_read_options(config),
            get_method_spec(config, method),
            options,
            config["seed"],
            destinations,
            imputer_path=parsed.using,
        )
    print_messages(
        *result.notes,
        *format_events(result.events),
        f"Wrote {parsed.output}: {result.imputed_count:,} cells filled by "
        f"{parsed.using or method}.",
    )
    if not parsed.save and not parsed.using:
        print_messages(_MULTIPLE_IMPUTATION_ADVICE if is_multiple else _SINGLE_IMPUTATION_ADVICE)


def _validate_flags(parsed: Namespace, multiple_only_flags: list[str], is_multiple: bool) -> None:
    if multiple_only_flags and not is_multiple:
        raise InputError(f"--{multiple_only_flags[0]} belongs to a multiple imputation: give -m.")
    if (parsed.save or parsed.using) and is_multiple:
        raise InputError("A saved imputer imputes each cell once. Omit -m, --save or --using.")
    if parsed.using and (parsed.method or parsed.set or parsed.save or parsed.dictionary):
        raise InputError(
            "A saved imputer has its own method, options and dictionary: "
            "--using goes without --method, --set, --dictionary and --save."
        )
