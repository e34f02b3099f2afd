"""Read and write the scores file: Parquet, with a format version in its schema metadata."""

import json
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, write_atomically
from blockmiss.options import validate_arguments

VERSION = 1  # of the file format; increment it when the format changes
_METADATA_KEY = b"blockmiss"  # the schema metadata entry that holds the version and the source


def write_scores(scores: pd.DataFrame, path: PathLike, source: str) -> None:
    """Write `scores` to `path`. `source` describes the data that were imputed."""
    table = pa.Table.from_pandas(scores, preserve_index=False)
    metadata = json.dumps({"format": "blockmiss scores", "version": VERSION, "source": source})
    with write_atomically(path) as temporary_path:
        pyarrow.parquet.write_table(
            table.replace_schema_metadata({_METADATA_KEY: metadata}),
            temporary_path,
            compression="zstd",
        )


@validate_arguments
def read_scores(
    path: PathLike, *, cells: Literal["all", "block", "scattered"] | None = None
) -> pd.DataFrame:
    """Open a run's scores.

    Args:
        path: `scores.parquet` or `check.parquet`.
        cells: Keep only the rows for this kind of cell.

    Returns:
        A row for each twin, method and variable. `attrs["source"]` names the twins' source.

    Example:
        >>> scores = bm.read_scores("results/cohort/scores.parquet", cells="all")  # doctest: +SKIP
    """
    table = pyarrow.parquet.read_table(path, filters=[("cells", "=", cells)] if cells else None)
    metadata = json.loads((table.schema.metadata or {}).get(_METADATA_KEY, "{}"))
    version = metadata.get("version")
    if version is None or version > VERSION:
        raise InputError(
            f"path={str(path)!r} is not a scores file that this version of blockmiss can read: "
            f"its format version is {version or 'missing'}, and the latest supported is {VERSION}."
        )
    scores = table.to_pandas()
    scores.attrs["source"] = metadata["source"]
    return scores
