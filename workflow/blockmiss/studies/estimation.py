"""Every call from the SIIMS and validation studies to multiple imputation and regression.

These are the calls behind `multiply_impute` and `regress`. The studies cannot import those two,
because `api.py` is above this package in the import order.
"""

from typing import Any

import pandas as pd

from blockmiss.analysis import running
from blockmiss.analysis.result import RegressionResult
from blockmiss.data.table import Table
from blockmiss.imputation import DEFAULT_MULTIPLE
from blockmiss.imputation.sampler.draws import Draws


def build_table_without_detection(frame: pd.DataFrame) -> Table:
    """Return `frame` as a table in which no missing codes or skip patterns are detected."""
    dictionary = pd.DataFrame(
        {"variable": frame.columns, "missing_codes": "none", "only_if": "always"}
    )
    return Table.from_frame(frame, dictionary)


def run_multiple_imputation(frame: pd.DataFrame, method: str, **options: Any) -> Draws:
    """Impute `frame`, whose only missing values are NaN, with `multiply_impute`'s `options`."""
    return running.run_imputation(
        build_table_without_detection(frame), *running.parse_options(method, options)
    )


def run_regression(
    frame: pd.DataFrame, formula: str, method: str = DEFAULT_MULTIPLE, **options: Any
) -> RegressionResult:
    """Impute `frame`, fit `formula` and pool, with `regress`'s `options`."""
    return running.run_configured_regression(
        Table.from_frame(frame), {"formula": formula, "method": method, **options}
    )
