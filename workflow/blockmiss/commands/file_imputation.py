"""Imputation from an input file to output files."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from blockmiss.analysis.running import parse_options, run_imputation
from blockmiss.data.table import Table
from blockmiss.formats.files import PathLike
from blockmiss.formats.output import Output
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.formats.tables import (
    get_format,
    open_table_writer,
    prepare_table_output,
    validate_output_paths,
)
from blockmiss.imputation import chunked
from blockmiss.imputation.completion import Completion, complete_table
from blockmiss.imputation.fitted import FittedImputer, get_saved_name
from blockmiss.imputation.lookup import build_single_method
from blockmiss.imputation.sampler.draws import Draws
from blockmiss.pipeline.config import list_input_files

_DIAGNOSTIC_FILE_NAMES = (
    *("traces.csv", "rhat.csv"),
    *("traces.pdf", "traces.png", "distributions.pdf", "distributions.png"),
)


@dataclass(frozen=True)
class OutputPaths:
    """The output paths. An output whose path is None is not written.

    Attributes:
        table: The completed table, or the imputations in long format.
        mask: The table that marks the imputed cells.
        events: The CSV file of the log entries.
        diagnostics: The directory for the chains' traces and plots.
        imputer: The fitted imputer.
    """

    table: PathLike
    mask: PathLike | None = None
    events: PathLike | None = None
    diagnostics: PathLike | None = None
    imputer: PathLike | None = None

    def validate_paths(self, input_paths: list[PathLike]) -> None:
        """Raise InputError if an output path is invalid, or conflicts with `input_paths`."""
        other_paths = [self.events, self.imputer]
        if self.diagnostics:
            other_paths += [Path(self.diagnostics, name) for name in _DIAGNOSTIC_FILE_NAMES]
        table_paths = filter(None, [self.table, self.mask])
        validate_output_paths(table_paths, filter(None, other_paths), input_paths)


@dataclass(frozen=True)
class FileImputationSummary:
    """The result of `impute_file`.

    Attributes:
        notes: What the reader omitted, and what the writer had to convert.
        cells: The number of imputed cells.
        events: The log entries.
    """

    notes: list[str]
    imputed_count: int
    events: pd.DataFrame


def impute_file(
    read_options: Mapping[str, Any],
    method: Any,
    options: Mapping[str, Any],
    seed: int,
    output_paths: OutputPaths,
    imputer_path: PathLike | None = None,
    part: tuple[int, int] = (0, 1),
) -> FileImputationSummary:
    """Read a table, impute it, and write each file in `output_paths`.

    Args:
        read_options: The keyword arguments of `Table.from_files`.
        method: A method's name, or a custom imputer.
        options: The method's options. With `m`, that many imputations are written in long format.
        seed: The random seed.
        output_paths: The files to write.
        imputer_path: The path of a saved imputer, which replaces `method`.
        part: With `imputer_path`, the index of the row range to impute, and the number of ranges.
    """
    output_paths.validate_paths([*list_input_files(read_options), *filter(None, [imputer_path])])
    is_multiple = "m" in options
    # If the input and the output have the same format, observed cells are copied verbatim.
    verbatim = not is_multiple and [get_format(output_paths.table)] == [
        get_format(path) for path in read_options["path"]
    ]
    table = Table.from_files(**read_options, verbatim=verbatim)
    if is_multiple:
        summary = _write_multiple_imputations(
            table, method, {**options, "seed": seed}, output_paths
        )
    else:
        if imputer_path:
            chunks = _apply_saved_imputer(table, imputer_path, part)
        else:
            chunks = _fit_and_impute_chunks(table, method, options, seed, output_paths.imputer)
        summary = _write_single_imputation(table, chunks, output_paths)
    if output_paths.events:
        write_csv(summary.events, output_paths.events)
    return summary


def _apply_saved_imputer(
    table: Table, imputer_path: PathLike, part: tuple[int, int]
) -> Iterator[Completion]:
    """Yield the completed chunks of `part`. The imputer is loaded on the first iteration."""
    yield from chunked.impute_chunks(FittedImputer.load(imputer_path), table, part)


def _fit_and_impute_chunks(
    table: Table, method: Any, options: Mapping[str, Any], seed: int, imputer_path: PathLike | None
) -> Iterator[Completion]:
    """Yield the completed chunks of `table`, and then save the imputer to any `imputer_path`."""
    single_method = build_single_method(method, options)
    if not (imputer_path or chunked.is_large(table, single_method)):
        yield complete_table(table, single_method, seed)
        return
    if imputer_path:
        get_saved_name(single_method)  # raises InputError before fitting if it cannot be saved
    imputer = chunked.fit_imputer(table, single_method, seed, for_prediction=bool(imputer_path))
    yield from chunked.impute_chunks(imputer, table)
    if imputer_path:
        imputer.save(imputer_path)


def _write_single_imputation(
    table: Table, chunks: Iterable[Completion], output_paths: OutputPaths
) -> FileImputationSummary:
    source = table.source
    output = prepare_table_output(output_paths.table, source, source.names, len(table.index))
    notes = [*source.notes, *output.notes]
    mask_output = _prepare_mask_output(table, output_paths.mask)
    imputed_count, chunk_events = 0, []
    # The table closes first, so the mask is replaced only after the table is verified.
    with open_table_writer(mask_output) as write_mask, open_table_writer(output) as write_rows:
        for chunk in chunks:
            write_rows(chunk.frame)
            if mask_output:
                write_mask(_build_mask_frame(chunk.mask, chunk.frame, table))
            imputed_count += int(chunk.mask.to_numpy().sum())
            chunk_events.append(chunk.events)
    events = pd.concat(chunk_events).groupby(["variable", "reason"], as_index=False, sort=False)
    return FileImputationSummary(notes, imputed_count, events.sum())


def _write_multiple_imputations(
    table: Table, method: str, options: Mapping[str, Any], output_paths: OutputPaths
) -> FileImputationSummary:
    source = table.source
    names = [name for name in source.names if table.is_selected(name) or name == table.id]
    # The original is written too. An invalid `m` is rejected below, by `parse_options`.
    frame_count = options["m"] + 1 if isinstance(options["m"], int) else 1
    output = prepare_table_output(
        output_paths.table, source, [".imp", ".id", *names], frame_count * len(table.index)
    )
    mask_output = _prepare_mask_output(table, output_paths.mask)
    draws = run_imputation(table, *parse_options(method, options))
    # The table closes first, so the mask is replaced only after the table is verified.
    with open_table_writer(mask_output) as write_mask, open_table_writer(output) as write_rows:
        for frame in draws.stack(clean=True):
            write_rows(frame)
        mask = draws.mask
        if mask_output:
            write_mask(_build_mask_frame(mask, frame, table))
    if output_paths.diagnostics:
        _write_diagnostics(draws, Path(output_paths.diagnostics), source.display_name)
    notes = [*source.notes, *output.notes]
    return FileImputationSummary(notes, int(mask.to_numpy().sum()), draws.events)


def _prepare_mask_output(table: Table, mask_path: PathLike | None) -> Output | None:
    """Return an output with the columns of `table`, and none of their labels or types."""
    if not mask_path:
        return None
    return prepare_table_output(
        mask_path, table.source.create_mask_template(), table.source.names, len(table.index)
    )


def _build_mask_frame(mask: pd.DataFrame, frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Return `mask` as 0 and 1, with the ID column of `frame` if `table` has one."""
    return mask.astype("int8").assign(**{table.id: frame[table.id]} if table.id else {})


def _write_diagnostics(draws: Draws, output_directory: Path, source_name: str) -> None:
    from blockmiss.report.figures import chains, style

    write_csv(draws.traces, output_directory / "traces.csv")
    write_csv(draws.rhat.reset_index(), output_directory / "rhat.csv")
    plotters = {"traces": chains.plot_traces, "distributions": chains.plot_distributions}
    for name, plot_figure in plotters.items():
        paths = [output_directory / f"{name}.pdf", output_directory / f"{name}.png"]
        style.save_figure(plot_figure(draws), paths, source_name)
