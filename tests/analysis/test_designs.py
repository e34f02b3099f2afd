"""Survey designs: domains, nested units, and roles on the index."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import blockmiss as bm
from blockmiss.cli import main
from tests.tables import build_dictionary, needs_r, run_r_program

RESPONSES = {"gaussian": "y", "binomial": "case", "poisson": "count", "cox": "Surv(time, case)"}
SURVEY_ROLES = {"stratum": "stratum", "psu": "psu", "w": "weight"}
ELIGIBLE_ROWS = [{"column": "eligible", "values": [1]}]
# Each design's roles, and its arguments for `svydesign`.
DESIGNS = [
    ({"ssu": "psu", **SURVEY_ROLES}, "~psu + ssu, strata = ~stratum"),
    ({**SURVEY_ROLES, "ssu": "cluster"}, "~psu + ssu, strata = ~stratum"),
    ({"stratum": "stratum", "w": "weight"}, "~1, strata = ~stratum"),
    ({"w": "weight"}, "~1"),
]


def build_roles(roles, **entries):
    return build_dictionary(**{name: {"role": role} for name, role in roles.items()}, **entries)


def simulate_survey(seed):
    """Return 8 strata of 1 to 4 PSUs, whose labels restart in each stratum, with SSUs in them.

    The domain `eligible` lacks the last stratum, some PSUs and some rows. Stratum 0 has one PSU.
    """
    rng = np.random.default_rng(seed)
    rows = [
        (stratum, psu, 10 * psu + ssu, effect, is_eligible)
        for stratum, psu_count in enumerate([1, *rng.integers(2, 5, 7)])
        for psu in range(psu_count)
        for effect, is_eligible in [(rng.normal(0, 0.5), psu == 0 or rng.random() < 0.6)]
        for ssu in range(rng.integers(2, 5))
        for _ in range(rng.integers(3, 8))
    ]
    frame = pd.DataFrame(rows, columns=["stratum", "psu", "ssu", "effect", "eligible"])
    row_count = len(frame)
    x = rng.normal(size=row_count)
    predictor = 0.5 * x + frame.pop("effect")
    is_eligible = frame["eligible"] & (frame["stratum"] < 7) & (rng.random(row_count) < 0.8)
    return frame.assign(
        eligible=is_eligible.astype(int),
        w=rng.uniform(1, 9, row_count),
        x=x,
        y=predictor + rng.normal(size=row_count),
        case=rng.binomial(1, expit(predictor)),
        count=rng.poisson(np.exp(predictor)),
        time=rng.exponential(np.exp(-predictor)),
    )


def read_frame(frame, directory, **options):
    frame.to_csv(directory / "survey.csv", index=False)
    return bm.read_table(directory / "survey.csv", **options)


def fit_table(frame, formula="y ~ x", family=None, **options):
    result = bm.regress(frame, formula, family, m=2, threads=1, **options)
    return result.table[["estimate", "std_error", "df"]]


def build_domains(frame, roles, directory):
    """Return the domain `eligible`, made in each of four ways."""
    entries = build_roles(roles)
    whole = read_frame(frame, directory, dictionary=entries)
    conditions = {name: {"only_if": "eligible == 1"} for name in ("y", "case", "count", "time")}
    skipped = frame.assign(**frame[list(conditions)].where(frame["eligible"] == 1))
    return {
        "rows filter": read_frame(frame, directory, dictionary=entries, rows=ELIGIBLE_ROWS),
        "pandas subset": whole.query("eligible == 1").sample(frac=1, random_state=0),
        "zero weights": whole.assign(w=whole["w"] * whole["eligible"]),
        "only_if": read_frame(skipped, directory, dictionary=build_roles(roles, **conditions)),
    }


@needs_r
def test_domains_of_random_multistage_designs_equal_r_survey(tmp_path):
    frames = {f"frame{seed}": simulate_survey(seed) for seed in range(len(DESIGNS))}
    statements = [
        'suppressMessages(library(survey)); options(survey.lonely.psu = "adjust"); result <- NULL'
    ]
    for name, (_, arguments) in zip(frames, DESIGNS, strict=True):
        statements.append(
            f"design <- svydesign({arguments}, weights = ~w, nest = TRUE, data = {name})\n"
            "domain <- subset(design, eligible == 1)"
        )
        for family, response in RESPONSES.items():
            r_family = family if family == "gaussian" else f"quasi{family}"
            call = f"svyglm({response} ~ x, domain, family = {r_family}, epsilon = 1e-14)"
            statements.append(
                f"fit <- {f'svycoxph({response} ~ x, domain)' if family == 'cox' else call}\n"
                "result <- rbind(result, c(tail(coef(fit), 1), tail(SE(fit), 1), degf(domain)))"
            )
    expected_rows = iter(run_r_program("\n".join(statements), tmp_path, **frames).to_numpy())

    for frame, (roles, _) in zip(frames.values(), DESIGNS, strict=True):
        domains = build_domains(frame, roles, tmp_path)
        for family, response in RESPONSES.items():
            expected = next(expected_rows)
            for method, domain in domains.items():
                actual = fit_table(domain, f"{response} ~ x", family).loc["x"]
                np.testing.assert_allclose(actual, expected, 1e-6, err_msg=f"{method}, {roles}")


def test_command_line_filter_is_a_domain_and_ignores_rows_without_a_psu(tmp_path, monkeypatch):
    frame = simulate_survey(10)
    expected = fit_table(
        frame.assign(w=frame["w"] * frame["eligible"]), dictionary=build_roles(SURVEY_ROLES)
    )
    unsampled_row = frame[-1:].assign(stratum=1, psu=np.nan, eligible=0)
    pd.concat([frame, unsampled_row]).to_csv(tmp_path / "survey.csv", index=False)
    build_roles(SURVEY_ROLES).to_csv(tmp_path / "roles.csv", index=False)
    cohort = {"path": "survey.csv", "dictionary": "roles.csv", "rows": ELIGIBLE_ROWS}
    (tmp_path / "config.yaml").write_text(json.dumps({"cohort": cohort}))
    monkeypatch.chdir(tmp_path)
    main(["regress", "survey.csv", "y ~ x", "--config", "config.yaml", "-o", "fit.csv"])
    actual = pd.read_csv(tmp_path / "fit.csv")[expected.columns]
    np.testing.assert_allclose(actual[:2], expected, 1e-5)


@pytest.mark.parametrize("labels", [[f"0{n}" for n in range(7)] + ["x"], list("abcdABCD")])
def test_text_strata_keep_their_psu_counts_in_a_subset(labels, tmp_path):
    frame = simulate_survey(11)
    labelled = frame.assign(stratum=np.array(labels)[frame["stratum"]])
    domains = build_domains(labelled, SURVEY_ROLES, tmp_path)
    expected = fit_table(domains["zero weights"])
    for domain in domains.values():
        np.testing.assert_allclose(fit_table(domain), expected)


def test_roles_declared_after_subsetting_are_an_error(tmp_path):
    frame, entries = simulate_survey(12), build_roles(SURVEY_ROLES)
    whole = read_frame(frame, tmp_path)
    np.testing.assert_allclose(
        fit_table(whole, dictionary=entries), fit_table(frame, dictionary=entries)
    )
    for subset in (whole[whole["eligible"] == 1], read_frame(frame, tmp_path, rows=ELIGIBLE_ROWS)):
        with pytest.raises(bm.InputError, match="give the dictionary to `read_table`"):
            fit_table(subset, dictionary=entries)


def test_strata_may_be_merged_in_the_whole_frame_but_not_in_a_subset(tmp_path):
    frame, entries = simulate_survey(13), build_roles(SURVEY_ROLES)
    merged_design = {"psu": frame["stratum"] * 10 + frame["psu"], "stratum": frame["stratum"] // 2}
    expected = fit_table(frame.assign(**merged_design), dictionary=entries)
    merged = read_frame(frame, tmp_path, dictionary=entries).assign(**merged_design)
    np.testing.assert_allclose(fit_table(merged), expected)
    with pytest.raises(bm.InputError, match="subset"):
        fit_table(merged[merged["eligible"] == 1])


@pytest.mark.parametrize("outer_role", ["psu", "cluster"])
@pytest.mark.parametrize("inner_role", ["psu", "cluster"])
def test_nested_units_use_the_outermost(outer_role, inner_role):
    frame = (
        simulate_survey(14).eval("school = 10 * stratum + psu").eval("room = 100 * school + ssu")
    )
    expected = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["school"]})
    entries = build_roles({"room": inner_role, "school": outer_role})
    actual = fit_table(frame[["y", "x", "room", "school"]], dictionary=entries)
    np.testing.assert_allclose(actual["std_error"], expected.bse, 0.005)
    assert (actual["df"] == frame["school"].nunique() - 1).all()


def test_crossed_units_are_an_error_even_in_a_subset_where_they_nest(tmp_path):
    frame = simulate_survey(15).eval("school = 10 * stratum + psu").eval("rater = ssu % 10")
    entries = build_roles({"school": "cluster", "rater": "cluster"})
    whole = read_frame(frame[["y", "x", "school", "rater"]], tmp_path, dictionary=entries)
    for table in (whole, whole[whole["rater"] == whole["school"] % 2]):
        with pytest.raises(bm.InputError, match=r"'school' has the role `cluster` and 'rater'"):
            fit_table(table)
    actual = fit_table(whole, dictionary=build_roles({"rater": "none"}))
    assert (actual["df"] == frame["school"].nunique() - 1).all()


def test_cluster_role_on_the_id_equals_the_role_on_a_column(tmp_path):
    frame = simulate_survey(16).eval("eid = 100 * stratum + ssu")[["eid", "y", "x"]]
    entries = build_roles({"eid": "cluster"})
    indexed = read_frame(frame, tmp_path, id="eid", dictionary=entries)
    np.testing.assert_allclose(fit_table(indexed), fit_table(frame, dictionary=entries))

    indexed["x"] = indexed["x"].mask(np.arange(len(indexed)) % 9 == 0)
    draws = bm.multiply_impute(indexed, "glm", m=2, iterations=2, threads=1)
    imputer = bm.Imputer("mean").fit(indexed)
    for output in (bm.impute(indexed, "mean"), draws[0], draws.mask, imputer.transform(indexed)):
        assert output.columns.equals(indexed.columns)
        assert output.index.equals(indexed.index)
        assert output.notna().all(axis=None)
    assert list(draws.long()) == [".imp", ".id", "eid", "y", "x"]


def test_undeclared_repeated_id_in_the_index_is_an_error():
    frame = simulate_survey(17).eval("patient_id = 100 * stratum + ssu")[["patient_id", "y", "x"]]
    indexed, entries = frame.set_index("patient_id"), build_roles({"patient_id": "cluster"})
    with pytest.raises(bm.InputError, match="'patient_id' looks like a repeated ID"):
        fit_table(indexed)
    np.testing.assert_allclose(
        fit_table(indexed, dictionary=entries), fit_table(frame, dictionary=entries)
    )


def test_result_notes_a_stratum_with_one_psu():
    frame, entries = simulate_survey(18), build_roles(SURVEY_ROLES)
    assert "one PSU" in str(bm.regress(frame, "y ~ x", m=2, dictionary=entries))
    without_stratum = frame[frame["stratum"] > 0]
    assert "one PSU" not in str(bm.regress(without_stratum, "y ~ x", m=2, dictionary=entries))


def test_joint_test_with_more_terms_than_clusters_is_an_error():
    terms = [f"x{index}" for index in range(6)]
    frame = pd.DataFrame(np.random.default_rng(19).normal(size=(400, 7)), columns=["y", *terms])
    frame["site"] = np.arange(400) % 4
    entries = build_roles({"site": "cluster"})
    with pytest.raises(bm.InputError, match=r"rank|degrees of freedom"):
        bm.regress(frame, f"y ~ {' + '.join(terms)}", m=2, dictionary=entries).test(*terms)
