"""A regression whose chains converge slowly, because one income is extreme."""

from pathlib import Path

import blockmiss as bm

CASES = Path(__file__).parents[1] / "data" / "cases"


def test_extreme_covariate_value_does_not_stop_the_fit():
    frame = bm.read_table(CASES / "outlier.csv", id="id")
    result = bm.regress(frame, "y ~ a + b + c + d + grp + income")
    complete_cases = result.complete_cases
    assert result.subjects == 300
    assert result.table["estimate"].between(complete_cases["lower"], complete_cases["upper"]).all()
