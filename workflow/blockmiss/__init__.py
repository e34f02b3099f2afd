"""Model a cohort's missingness, compare imputation methods on it, and impute it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blockmiss.analysis.pooling import pool as pool
    from blockmiss.analysis.pooling import pool_r2 as pool_r2
    from blockmiss.analysis.pooling import pool_test as pool_test
    from blockmiss.analysis.result import RegressionResult as RegressionResult
    from blockmiss.api import find_blocks as find_blocks
    from blockmiss.api import fit_model as fit_model
    from blockmiss.api import impute as impute
    from blockmiss.api import impute_with_details as impute_with_details
    from blockmiss.api import multiply_impute as multiply_impute
    from blockmiss.api import read_table as read_table
    from blockmiss.api import regress as regress
    from blockmiss.errors import InputError as InputError
    from blockmiss.imputation.completion import Completion as Completion
    from blockmiss.imputation.imputer import Imputer as Imputer
    from blockmiss.imputation.imputer import load_imputer as load_imputer
    from blockmiss.imputation.sampler.draws import Draws as Draws
    from blockmiss.studies.simulation.scores import read_scores as read_scores
    from blockmiss.synthesis.blocks import Blocks as Blocks
    from blockmiss.synthesis.datasets import Twin as Twin
    from blockmiss.synthesis.model import Model as Model
    from blockmiss.synthesis.model import load_model as load_model

__version__ = "0.4.0"

# The module that defines each public name, relative to this package.
_MODULES_BY_NAME = {
    "read_table": "api",
    "impute": "api",
    "impute_with_details": "api",
    "Completion": "imputation.completion",
    "Imputer": "imputation.imputer",
    "load_imputer": "imputation.imputer",
    "regress": "api",
    "RegressionResult": "analysis.result",
    "multiply_impute": "api",
    "Draws": "imputation.sampler.draws",
    "pool": "analysis.pooling",
    "pool_test": "analysis.pooling",
    "pool_r2": "analysis.pooling",
    "find_blocks": "api",
    "Blocks": "synthesis.blocks",
    "fit_model": "api",
    "load_model": "synthesis.model",
    "Model": "synthesis.model",
    "Twin": "synthesis.datasets",
    "read_scores": "studies.simulation.scores",
    "InputError": "errors",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    """Import the module of `name` lazily, so that jobs and `blockmiss --help` start quickly."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'blockmiss' has no attribute {name!r}")
    return getattr(import_module(f"blockmiss.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
