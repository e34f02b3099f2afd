"""The software versions and resource usage of a run."""

import platform
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from blockmiss import __version__

# The dependencies whose versions can change a run's results.
_LIBRARIES = ("snakemake", "numpy", "scipy", "numba", "pandas", "pyarrow", "scikit-learn")


def get_versions() -> dict[str, str]:
    """Return the versions of blockmiss, Python and the main dependencies, by name."""
    library_versions = {name: version(name) for name in _LIBRARIES}
    return {"blockmiss": __version__, "Python": platform.python_version(), **library_versions}


def summarize_job_costs(benchmark_directory: Path) -> pd.DataFrame:
    """Aggregate Snakemake's benchmark files. Jobs that differ only in replicate form one row."""
    records = pd.concat(
        pd.read_csv(path, sep="\t").assign(job=_get_job_name(path.relative_to(benchmark_directory)))
        for path in benchmark_directory.rglob("*.tsv")
    )
    costs = records.groupby("job", as_index=False).agg(
        count=("s", "size"), mean_seconds=("s", "mean"), peak_megabytes=("max_rss", "max")
    )
    return costs.round(1)


def _get_job_name(relative_path: Path) -> str:
    """Join the components of `relative_path`, without its suffix and replicate number."""
    return " ".join(part for part in relative_path.with_suffix("").parts if not part.isdigit())
