import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from blockmiss.numerics import jit
from blockmiss.numerics.digests import LIBRARY_DIRECTORY

KERNEL_SOURCE = """
from blockmiss.numerics.jit import compile_kernel
{imports}

@compile_kernel
def {name}():
    return {expression}
"""
find_cache_directory = jit._find_cache_directory.__wrapped__


def test_editing_a_callee_invalidates_its_caller_in_numba_cache_dir(tmp_path):
    shutil.copytree(
        LIBRARY_DIRECTORY, tmp_path / "blockmiss", ignore=shutil.ignore_patterns("__pycache__")
    )
    package_directory = tmp_path / "blockmiss" / "numerics"
    (package_directory / "outer.py").write_text(
        KERNEL_SOURCE.format(
            imports="from blockmiss.numerics.inner import inner", name="outer", expression="inner()"
        )
    )
    for expected in ("1", "22"):
        (package_directory / "inner.py").write_text(
            KERNEL_SOURCE.format(imports="", name="inner", expression=expected)
        )
        stdout = subprocess.check_output(
            [sys.executable, "-c", "from blockmiss.numerics.outer import outer; print(outer())"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            text=True,
        )
        assert stdout.strip() == expected


@pytest.fixture
def read_only_source(tmp_path, monkeypatch):
    """A source file whose installation and home directories cannot hold a cache.

    Regular files occupy the directories' paths, because permissions do not restrict root.
    """
    for name in ("__pycache__", "home", "module.py"):
        (tmp_path / name).touch()
    monkeypatch.setattr(jit._numba_config, "CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "module.py"


def test_read_only_installation_and_home_use_a_private_temporary_directory(read_only_source):
    private_directory = read_only_source.with_name(f"blockmiss-{os.getuid()}")
    assert find_cache_directory(read_only_source).is_relative_to(private_directory)
    private_directory.chmod(0o777)
    assert find_cache_directory(read_only_source) is None


def test_kernel_compiles_without_any_writable_directory(read_only_source, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(read_only_source))
    namespace = {"__name__": __name__}
    source = KERNEL_SOURCE.format(imports="", name="get_value", expression="7")
    exec(compile(source, str(read_only_source), "exec"), namespace)
    assert namespace["get_value"]() == 7


def test_cache_directory_depends_on_cpu_model_and_features(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_get_cpu_identifier", jit._get_cpu_identifier.__wrapped__)
    monkeypatch.setattr(jit._numba_config, "CACHE_DIR", str(tmp_path))
    directories = set()
    for model, features in [("skylake", "+avx2"), ("skylake", "-avx2"), ("znver3", "+avx2")]:
        monkeypatch.setattr(jit, "get_host_cpu_name", lambda model=model: model)
        monkeypatch.setattr(jit, "get_host_cpu_features", lambda features=features: features)
        directories.add(find_cache_directory(Path(__file__)))
    assert len(directories) == 3
