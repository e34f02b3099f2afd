import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.formula.api import ols

import blockmiss as bm
from blockmiss.cli import main
from blockmiss.imputation.sampler.convergence import compute_rhat
from tests.tables import needs_r, simulate_factor_table

R_PROGRAM = """
draws <- mice::as.mids(read.csv("long.csv", na.strings = ""))
pooled <- mice::pool(with(draws, lm(x0 ~ x1 + x2 + group)))
write.csv(cbind(summary(pooled, conf.int = TRUE), fmi = pooled$pooled$fmi), "pooled.csv")
"""


@needs_r
def test_r_mice_pools_the_long_format_to_equal_estimates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = simulate_factor_table(80, 4)[1]
    frame.assign(
        group=frame.pop("x3").gt(0).map({True: "a", False: "b"}).mask(frame.index < 9)
    ).to_csv("t.csv", index=False)
    command = "impute t.csv -o long.csv -m 6 --method pmm --diagnostics checks"
    assert main(command.split()) == 0
    assert {path.name for path in (tmp_path / "checks").glob("*.png")} == {
        "traces.png",
        "distributions.png",
    }
    subprocess.run(["Rscript", "-e", R_PROGRAM], check=True)

    draws = pd.read_csv("long.csv").query("`.imp` > 0").groupby(".imp")
    actual = bm.pool(ols("x0 ~ x1 + x2 + group", draw).fit() for _, draw in draws).iloc[
        [0, 2, 3, 1]
    ]
    expected = pd.read_csv("pooled.csv")[
        ["estimate", "std.error", "df", "p.value", "2.5 %", "97.5 %", "fmi"]
    ]
    np.testing.assert_allclose(actual.iloc[:, :7], expected, rtol=1e-8, atol=1e-8)


def test_identical_fits_pool_to_the_single_fit_and_r2_error_matches_the_bootstrap():
    fit = ols("x0 ~ x1 + x2", simulate_factor_table(5000, 3)[0]).fit()
    pooled = bm.pool([fit, fit, fit])
    np.testing.assert_allclose(pooled[["lower", "upper"]], fit.conf_int(), atol=1e-6)
    rng, (r2, error) = np.random.default_rng(0), bm.pool_r2([fit, fit])[["estimate", "std_error"]]
    data = fit.model.data.frame
    bootstrap = [
        ols("x0 ~ x1 + x2", data.sample(frac=1, replace=True, random_state=rng)).fit().rsquared
        for _ in range(150)
    ]
    assert (r2, error) == (fit.rsquared, pytest.approx(np.std(bootstrap), rel=0.2))
    with pytest.raises(bm.InputError, match="two imputations"):
        bm.pool([fit])


def test_rhat_is_near_one_after_convergence_and_chains_are_independent_of_m():
    frame = simulate_factor_table(200, 3)[1]
    draws = bm.multiply_impute(frame, "glm", m=4, iterations=40)
    assert draws.rhat.to_numpy() == pytest.approx(1, abs=0.12)
    assert not draws[0].equals(draws[1])
    pd.testing.assert_frame_equal(bm.multiply_impute(frame, "glm", m=1, iterations=40)[0], draws[0])
    separated_traces = np.random.default_rng(0).normal(size=(1, 4, 40)) + 3 * np.arange(4)[:, None]
    assert compute_rhat(separated_traces) == pytest.approx(
        np.sqrt(1 + 9 * np.repeat(range(4), 2).var(ddof=1)), rel=0.15
    )


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "site": np.arange(300) % 6})
    frame["y"] = 10 * (frame["x"] + frame["site"] + rng.normal(size=300))
    frame = frame.assign(time=rng.exponential(size=300), died=rng.integers(2, size=300))
    return [frame.assign(x=frame["x"] + rng.normal(0, 1e-4, 300)) for _ in range(3)]


def test_each_fit_type_preserves_names_and_degrees_of_freedom(tables):
    cox = bm.pool(smf.phreg("time ~ x + y", t, status=t["died"]).fit() for t in tables)
    assert cox.index.tolist() == ["x", "y"]
    assert cox["df"].tolist() == pytest.approx([tables[0]["died"].sum() - 4] * 2, abs=0.2)
    robust = [
        ols("y ~ x", t).fit(cov_type="cluster", cov_kwds={"groups": t["site"]}) for t in tables
    ]
    assert bm.pool(robust)["df"].max() == pytest.approx(5 * 6 / 8, abs=0.01)
    mixed = [smf.mixedlm("y ~ x", table, groups=table["site"]).fit() for table in tables]
    assert bm.pool(mixed)["estimate"].iloc[-1] == pytest.approx(
        mixed[0].cov_re.iloc[0, 0], rel=1e-3
    )
    multinomial = [smf.mnlogit("I(site % 3) ~ x", table).fit(disp=0) for table in tables]
    pooled = bm.pool(multinomial).loc["2: x"]
    assert pooled.iloc[:2].tolist() == pytest.approx(
        [multinomial[0].params.iloc[1, 1], multinomial[0].bse.iloc[1, 1]], rel=1e-3
    )


@pytest.mark.filterwarnings("ignore")
def test_a_term_that_one_fit_cannot_estimate_is_an_error(tables):
    tables[1] = tables[1].assign(died=0)
    with pytest.raises(bm.InputError, match="'died' has no estimate in fit 2"):
        bm.pool(ols("y ~ x + died", table).fit() for table in tables)


def test_too_few_imputations_get_a_hint():
    frame = simulate_factor_table(200, 2, missing_rate=0.4)[1]
    fits = [ols("x0 ~ x1", table).fit() for table in bm.multiply_impute(frame, m=5)]
    assert "use m = " in bm.pool(fits).attrs["hint"]


@pytest.fixture
def cluster_trial():
    """Return five imputations of 12 clusters of 125 rows. `treated` is constant in a cluster."""
    rng = np.random.default_rng(1)
    site = np.arange(1500) // 125
    frame = pd.DataFrame({"site": site, "treated": site % 2, "x": rng.normal(size=1500)})
    y = frame["treated"] + frame["x"] + rng.normal(size=12)[site] + rng.normal(size=1500)
    return [frame.assign(y=y + rng.normal(0, 0.01, 1500)) for _ in range(5)]


def test_gee_degrees_of_freedom_are_the_clusters_less_one(cluster_trial):
    fits = [smf.gee("y ~ treated + x", "site", table).fit() for table in cluster_trial]
    pooled = bm.pool(fits)
    # Barnard and Rubin's limit without missing information is df (df + 1) / (df + 3).
    assert pooled["df"].tolist() == pytest.approx([11 * 12 / 14] * 3, abs=0.01)
    np.testing.assert_allclose(pooled["std_error"], fits[0].bse, rtol=0.02)
    assert bm.pool([fits[0]] * 2)["df"].tolist() == [11] * 3


def test_mixed_model_has_between_and_within_degrees_of_freedom(cluster_trial):
    fits = [smf.mixedlm("y ~ treated + x", table, groups="site").fit() for table in cluster_trial]
    pooled = bm.pool(fits)
    assert pooled.loc["treated", "df"] == pytest.approx(10 * 11 / 13, abs=0.01)
    assert pooled.loc["x", "df"] == pytest.approx(1500 - 12 - 1, rel=0.01)
    np.testing.assert_allclose(pooled["std_error"][:3], fits[0].bse_fe, rtol=0.02)


def test_joint_test_with_a_singular_covariance_raises():
    terms = [f"x{index}" for index in range(6)]
    frame = pd.DataFrame(np.random.default_rng(15).normal(size=(400, 7)), columns=["y", *terms])
    model = ols("y ~ " + " + ".join(terms), frame)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(400) % 4})
    with pytest.raises(bm.InputError, match="6 coefficients has rank 3"):
        bm.pool_test([fit, fit], terms)
    expected = fit.f_test("x0 = 0, x1 = 0").fvalue
    assert bm.pool_test([fit, fit], terms[:2])["statistic"] == pytest.approx(expected)
