import io
import os

import numpy  # noqa: F401 (loads the BLAS library whose pool is measured)
import pytest
from joblib.externals.loky.backend import context
from threadpoolctl import threadpool_info, threadpool_limits

from blockmiss.commands.run import _build_command
from blockmiss.numerics.threads import count_available_cores, get_thread_count, use_threads

QUOTA_FILES = {
    "v2": {"/sys/fs/cgroup/cpu.max": "150000 100000"},
    "v1": {
        "/sys/fs/cgroup/cpu/cpu.cfs_quota_us": "150000",
        "/sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
    },
}


@pytest.fixture(params=QUOTA_FILES)
def container(request, monkeypatch):
    """A host with 64 cores, and a cgroup quota of 1.5."""
    files, exists = QUOTA_FILES[request.param], os.path.exists
    monkeypatch.setattr(
        os.path, "exists", lambda path: path in files if "cgroup" in str(path) else exists(path)
    )
    monkeypatch.setattr(context, "open", lambda path: io.StringIO(files[path]), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    count_available_cores.cache_clear()
    yield
    count_available_cores.cache_clear()


@pytest.mark.usefixtures("container")
def test_cpu_quota_limits_the_thread_pool_blas_and_snakemake():
    assert get_thread_count() == 2
    assert _build_command([], use_slurm=False)[-2:] == ["--cores", "2"]
    for initial_count, expected_count in [(4, 2), (1, 1)]:
        with threadpool_limits(initial_count), use_threads(None):
            assert {pool["num_threads"] for pool in threadpool_info()} == {expected_count}
