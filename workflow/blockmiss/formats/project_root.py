"""The directory of the Snakefile, scripts and configs: in the installed package or the checkout."""

from blockmiss.numerics.digests import LIBRARY_DIRECTORY

PROJECT_ROOT = (
    LIBRARY_DIRECTORY / "_project"
    if (LIBRARY_DIRECTORY / "_project").is_dir()
    else LIBRARY_DIRECTORY.parents[1]
)
