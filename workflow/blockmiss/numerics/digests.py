"""Digests of source files and of the library modules that they import."""

import hashlib
import re
from functools import cache
from pathlib import Path

LIBRARY_DIRECTORY = Path(__file__).resolve().parents[1]
# 64 bits make a collision negligible and keep directory names short.
DIGEST_LENGTH = 16
_IMPORT_PATTERN = re.compile(r"^\s*from (blockmiss[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def compute_digest(content: bytes) -> str:
    """Return the truncated hexadecimal SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def get_module_path(module: str) -> Path:
    """Return the source path of `module`, given as `blockmiss.a.b` or `blockmiss.a.b:Class`."""
    module_name = module.partition(":")[0]
    return LIBRARY_DIRECTORY.joinpath(*module_name.split(".")[1:]).with_suffix(".py")


@cache
def _find_imported_files(path: Path) -> list[Path]:
    """Return the library files that `path` imports directly, except `__init__.py` files."""
    source = path.read_text(encoding="utf-8", errors="replace")
    modules = []
    for package, imported_names in _IMPORT_PATTERN.findall(source):
        modules.append(package)
        modules += [f"{package}.{name}" for name in re.findall(r"\w+", imported_names)]
    return [file for file in map(get_module_path, modules) if file.is_file()]


@cache
def compute_code_digest(*paths: Path) -> str:
    """Return a digest of the contents of `paths` and of their transitive library imports.

    The digest does not depend on the files' locations or modification times.
    """
    visited_paths: set[Path] = set()
    pending_paths = list(paths)
    while pending_paths:
        path = pending_paths.pop()
        if path not in visited_paths:
            visited_paths.add(path)
            if path.suffix == ".py":
                pending_paths += _find_imported_files(path)
    file_digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in visited_paths)
    return compute_digest(b"".join(file_digests))
