"""`blockmiss regress` on inputs with two readings: it raises an error, and its advice works."""

from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf

import blockmiss as bm
from blockmiss.cli import main
from tests.tables import build_dictionary

CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_case(case):
    return pd.read_csv(CASES / f"{case}.csv")


def run_command(case, formula, *arguments):
    id_arguments = ["--id", "id"] if "id" in read_case(case) else []
    path = str(CASES / f"{case}.csv")
    return main(["regress", path, formula, "-o", "estimates.csv", *id_arguments, *arguments])


def read_estimates():
    return pd.read_csv("estimates.csv", index_col="term")


def fit_with_dictionary(case, formula, **entries):
    build_dictionary(**entries).to_csv("entries.csv", index=False)
    assert run_command(case, formula, "--dictionary", "entries.csv") == 0
    return read_estimates()


def assert_complete_cases_equal_ols(estimates, formula, frame):
    expected = smf.ols(formula, frame).fit().params
    assert estimates["complete_cases_estimate"].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("case", "formula", "name", "code", "expected"),
    [
        ("minus7", "y ~ hours + age", "hours", -7, 0.5),
        ("likert9", "y ~ likert + age", "likert", 9, 1),
        ("age99", "y ~ age + bmi", "age", 99, 0.1),
    ],
)
def test_undeclared_code_raises_and_both_settings_work(case, formula, name, code, expected, capsys):
    assert run_command(case, formula) == 1
    message = capsys.readouterr().err
    assert all(text in message for text in (repr(name), f" {code}", "missing_codes", "`none`"))
    with pytest.raises(bm.InputError, match=f"{name}.* {code}"):
        bm.regress(read_case(case).set_index("id"), formula)

    estimates = fit_with_dictionary(case, formula, **{name: {"missing_codes": code}})
    assert estimates.loc[name, "estimate"] == pytest.approx(expected, rel=0.1)
    estimates = fit_with_dictionary(case, formula, **{name: {"missing_codes": "none"}})
    assert_complete_cases_equal_ols(estimates, formula, read_case(case))
    assert run_command(case, formula, "--missing-codes", "none") == 0
    assert_complete_cases_equal_ols(read_estimates(), formula, read_case(case))


@pytest.mark.parametrize(
    ("case", "formula", "name", "role", "cell", "expected"),
    [
        ("weights", "y ~ x", "WTMEC2YR", "weight", ("x", "estimate"), 0.09),
        ("repeated", "y ~ treated + bmi", "patient_id", "cluster", ("treated", "p_value"), 0.34),
    ],
)
def test_undeclared_role_raises_and_both_settings_work(
    case, formula, name, role, cell, expected, capsys
):
    assert run_command(case, formula) == 1
    message = capsys.readouterr().err
    assert all(text in message for text in (repr(name), f"role `{role}`", "role `none`"))
    with pytest.raises(bm.InputError, match=name):
        bm.regress(read_case(case), formula)

    estimates = fit_with_dictionary(case, formula, **{name: {"role": role}})
    assert estimates.loc[cell] == pytest.approx(expected, abs=0.04)
    estimates = fit_with_dictionary(case, formula, **{name: {"role": "none"}})
    assert_complete_cases_equal_ols(estimates, formula, read_case(case))


@pytest.mark.parametrize(
    ("case", "formula"),
    [
        ("false_skip", "y ~ bmi"),
        ("genotypes", "y ~ genotype + bmi"),
        ("names", "bmi ~ age + dose_mg"),
    ],
)
@pytest.mark.parametrize("is_initialized", [False, True])
def test_unambiguous_table_is_fitted_as_it_is(case, formula, is_initialized, capsys):
    """No subject is dropped, no level is merged, and no column becomes a weight."""
    if is_initialized:
        assert main(["init", str(CASES / f"{case}.csv"), "--id", "id"]) == 0
        capsys.readouterr()
        assert main(["regress", formula, "-o", "estimates.csv", "-m", "2"]) == 0
    else:
        assert run_command(case, formula, "-m", "2") == 0
    assert f"{len(read_case(case))} subjects, of whom" in capsys.readouterr().out
    assert_complete_cases_equal_ols(read_estimates(), formula, read_case(case))
