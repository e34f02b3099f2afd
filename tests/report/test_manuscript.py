import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.report.manuscript import (
    format_methods_paragraph,
    summarize_by_completeness,
    tabulate_sensitivities,
)


@pytest.fixture
def cohort():
    rng = np.random.default_rng(2)
    stage, dose = rng.integers(1, 9, size=400), rng.normal(size=400)
    frame = pd.DataFrame({"stage": stage, "dose": dose, "y": stage + rng.normal(size=400)})
    frame["stage"] = frame["stage"].mask(rng.random(400) < 0.1)
    frame.loc[::4, "dose"] = np.nan
    return frame


def test_numeric_category_is_summarized_by_level_and_not_shifted(cohort):
    result = bm.regress(cohort, "y ~ C(stage) + dose", m=2)
    rows = summarize_by_completeness(result, 10).query("variable == 'stage'")
    assert rows["measure"].tolist() == [f"{stage}: n (%)" for stage in range(1, 9)]
    assert set(tabulate_sensitivities(result)["variable"]) == {"dose"}


def test_cluster_in_formula_is_omitted_from_summary(cohort):
    dictionary = pd.DataFrame({"variable": ["site"], "role": ["cluster"]})
    cohort["site"] = np.arange(400) % 5
    result = bm.regress(cohort, "y ~ dose + C(site)", dictionary=dictionary, m=2)
    assert summarize_by_completeness(result, 10)["variable"].tolist() == ["Subjects", "y", "dose"]
    assert "followed the design (cluster site)" in format_methods_paragraph(result, 10)


@pytest.mark.parametrize(
    ("family", "effect"), [("binomial", "odds ratios"), ("poisson", "risk ratios")]
)
def test_paragraph_names_effect_and_suppresses_small_event_count(family, effect):
    frame = pd.DataFrame({"ill": 1 * (np.arange(300) % 50 == 7), "age": np.arange(300.0)})
    result = bm.regress(frame, "ill ~ age", family)
    assert f"reported as {effect}. In all, 6 were" in format_methods_paragraph(result, 5)
    assert "In all, fewer than 10 were" in format_methods_paragraph(result, 10)


def test_paragraph_describes_default_run(cohort):
    result = bm.regress(cohort, "y ~ dose", m=6)
    paragraph, sampler = format_methods_paragraph(result, 10), result.draws.result
    assert "missing for dose (100; 25.0%)." in paragraph
    assert "linear model for " in paragraph
    assert "robust (the HC3" in paragraph
    assert f"from 2 chains of {sampler.iteration_count} iterations" in paragraph
    assert f"one imputation in {sampler.spacing} iterations" in paragraph
    assert f"R-hat of the estimates was {max(sampler.estimate_rhats.values()):.2f}." in paragraph
    assert "the formula's terms, with the nonlinear terms that the data supported" in paragraph


def test_paragraph_describes_explicit_options(cohort):
    options = {"method": "pmm", "iterations": 4, "standard_errors": "model"}
    paragraph = format_methods_paragraph(bm.regress(cohort, "y ~ dose", m=3, **options), 10)
    assert "Standard errors were model-based." in paragraph
    assert "each from its own chain of 4 iterations." in paragraph
    assert "predictive mean matching for " in paragraph
    assert "held-out" not in paragraph


def test_paragraph_reports_no_chain_if_only_response_is_missing(cohort):
    result = bm.regress(cohort[["y", "dose"]], "dose ~ y", m=3, method="pmm")
    paragraph = format_methods_paragraph(result, 10)
    assert "single pass" in paragraph
    assert "R-hat" not in paragraph
    assert "nonlinear" not in paragraph
