"""`blockmiss run`: Snakemake, with a progress bar and a summary in place of its log."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from blockmiss.commands.snakemake_log import describe_failure, describe_success, parse_log
from blockmiss.commands.terminal import LOCAL_CONFIG, print_messages, render_progress_bar
from blockmiss.errors import InputError
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.numerics.threads import count_available_cores
from blockmiss.pipeline.config import get_cohort_paths, load_config


def run_workflow(arguments: list[str], use_slurm: bool) -> None:
    """Run the Snakefile with the user's targets and Snakemake options in `arguments`."""
    # Snakemake runs scripts with the first `python` on PATH.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # The Snakefile reads the config files itself, because Snakemake decodes only UTF-8.
    parser = argparse.ArgumentParser(prog="blockmiss run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path)
    parsed, arguments = parser.parse_known_args(arguments)
    config_files = [str(path.absolute()) for path in _select_config_files(parsed.configfile)]
    environment = os.environ | {
        "PATH": search_path,
        "BLOCKMISS_CONFIG_FILES": json.dumps(config_files),
    }
    command = _build_command(arguments, use_slurm)
    if "--verbose" in command:
        command.remove("--verbose")
        os.execve(sys.executable, command, environment)
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as snakemake:
        with render_progress_bar():
            summary = parse_log(snakemake.stderr or ())
        if snakemake.wait():
            raise InputError(describe_failure(summary))
    print_messages(*describe_success(summary))


def _has_option(arguments: list[str], *prefixes: str) -> bool:
    return any(argument.startswith(prefixes) for argument in arguments)


def _build_command(arguments: list[str], use_slurm: bool) -> list[str]:
    # `arguments` come first, because an option that takes a list would consume a later target.
    command = [sys.executable, "-m", "snakemake", *arguments]
    command += ["--snakefile", str(PROJECT_ROOT / "Snakefile"), "--rerun-incomplete"]
    if not _has_option(arguments, "--rerun-triggers"):
        # Reinstalling changes the scripts' modification times, which the `code` trigger compares.
        command += ["--rerun-triggers", "mtime", "params", "input"]
    if use_slurm:
        command += ["--profile", str(PROJECT_ROOT / "workflow" / "profiles" / "slurm")]
    elif not _has_option(arguments, "--cores", "-c", "--jobs", "-j", "--profile"):
        command += ["--cores", str(count_available_cores())]
    return command


def _select_config_files(requested_files: list[Path] | None) -> list[Path]:
    """Return `requested_files`, or else the local config if it exists, and print which applies."""
    if requested_files:
        print_messages(f"Using the config given, and not {LOCAL_CONFIG}.")
        return requested_files
    if not Path(LOCAL_CONFIG).exists():
        print_messages(
            f"No {LOCAL_CONFIG} here, so the defaults apply: the synthetic example cohort, "
            "unless you set a cohort."
        )
        return []
    config = load_config([LOCAL_CONFIG])
    source = ", ".join(get_cohort_paths(config)) or config["model"] or "the example cohort"
    print_messages(f"Using {LOCAL_CONFIG}, on {source}. Results go to results/{config['name']}/.")
    return [Path(LOCAL_CONFIG)]
