"""Atomic file writes."""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` if the block succeeds.

    The block writes a file or a directory there. Its parent directory is accessible only to the
    current user. A file that replaces another inherits its permissions before any data is written.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".partial-", dir=path.parent, ignore_cleanup_errors=True
    ) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        mode = _create_replacement(path, temporary_path) if path.is_file() else None
        yield temporary_path
        _ensure_durability(temporary_path)
        if mode is not None:
            _set_mode(temporary_path, mode)
        temporary_path.replace(path)


def _create_replacement(path: Path, temporary_path: Path) -> int:
    """Create an empty, writable file with the ownership and ACL of `path`; return its final mode.

    If the group cannot be preserved, its permissions are not granted to another group.
    """
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode)
    temporary_path.touch(0o600)
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # requires membership of the group, or root for the owner
            os.chown(temporary_path, owner, group)
    if temporary_path.stat().st_gid == status.st_gid:
        with suppress(PermissionError):
            shutil.copystat(path, temporary_path)  # for the ACL, which is an extended attribute
    else:
        mode &= ~stat.S_IRWXG
    _set_mode(temporary_path, mode | stat.S_IRUSR | stat.S_IWUSR)
    return mode


def _set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # FAT and some SMB mounts have one fixed mode for all files
        path.chmod(mode)


def _ensure_durability(path: Path) -> None:
    """Flush the file `path`, or all files below it. NFS may report a full disk only here."""
    for file_path in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
        with file_path.open("rb") as file:
            os.fsync(file.fileno())


def write_text(path: PathLike, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: PathLike, content: Any) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, allow_nan=False))


def read_json(path: PathLike) -> Any:
    return json.loads(Path(path).read_bytes())


def write_arrays(path: PathLike, **arrays: Any) -> None:
    import numpy as np  # the Snakefile imports this module, and must start quickly

    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)
