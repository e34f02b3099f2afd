"""Naming, locating and downloading the CDC's NHANES files."""

import shutil
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, write_atomically
from blockmiss.formats.truncation import XPORT_RECORD_BYTES

# By cycle: the file name of each component whose name differs from that of 2015.
_COMPONENT_ALIASES = {2003: {"BIOPRO": "L40", "CBC": "L25", "HDL": "L13", "GHB": "L10"}}
# Variable names of earlier cycles, mapped to those of 2015.
VARIABLE_ALIASES = {"AUQ230": "AUQ370", "LBXHDD": "LBDHDD"}
# The first two-year cycle. Its files have no suffix.
_FIRST_CYCLE = 1999
# The first bytes of every SAS transport file.
_XPORT_SIGNATURE = b"HEADER RECORD*******LIB"
# Applies to each socket operation, so it stops a stalled download but not a slow one.
_TIMEOUT_SECONDS = 120


def format_file_stem(component: str, cycle: int) -> str:
    """Return the file stem of `component` in the cycle whose first year is `cycle`.

    1999 has no suffix, 2001 has `_B`, and 2015 has `_I`.
    """
    component = _COMPONENT_ALIASES.get(cycle, {}).get(component, component)
    if cycle == _FIRST_CYCLE:
        return component
    return f"{component}_{chr(ord('A') + (cycle - _FIRST_CYCLE) // 2)}"


def find_file(directory: PathLike, stem: str) -> str:
    """Return the path of `stem`.xpt or `stem`.xpt.gz in `directory`, ignoring letter case."""
    file_names = {f"{stem}.xpt".lower(), f"{stem}.xpt.gz".lower()}
    for path in sorted(Path(directory).glob("*")):
        if path.name.lower() in file_names:
            return str(path)
    raise InputError(
        f"{directory} has no {stem}.xpt. Download it, or change `siims.nhanes.components`."
    )


def download_file(url: str, path: PathLike) -> None:
    """Download the SAS transport file at `url` to `path`. A failure creates no file."""
    with write_atomically(path) as temporary_path:
        try:
            with (
                urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
                temporary_path.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
                content_length = response.headers.get("Content-Length")
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(error, HTTPError):
                error.close()  # it holds the open response
            raise InputError(
                f"Cannot download {url}: {error}. To work offline, set `siims.nhanes.folder`."
            ) from error
        _validate_download(temporary_path, url, content_length)


def _validate_download(path: Path, url: str, content_length: str | None) -> None:
    """Check the content, since the CDC answers an unknown name with HTML and status 200."""
    with path.open("rb") as file:
        if file.read(len(_XPORT_SIGNATURE)) != _XPORT_SIGNATURE:
            raise InputError(
                f"{url} is not a SAS transport file, and may be an error page. "
                "Check `siims.nhanes.cycles` and `siims.nhanes.components`."
            )
    byte_count = path.stat().st_size
    if byte_count % XPORT_RECORD_BYTES or byte_count != int(content_length or byte_count):
        raise InputError(f"{url} was truncated after {byte_count:,} bytes. Run again.")
