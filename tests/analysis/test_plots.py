import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.report.figures.chains import plot_distributions
from blockmiss.report.figures.regression import plot_forest, plot_sensitivity
from blockmiss.report.manuscript import tabulate_sensitivities


def test_histogram_keeps_sparse_tail_without_disclosing_small_counts():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(size=300), "y": rng.normal(size=300)})
    frame.loc[:99, "x"] = np.nan
    figure = plot_distributions(bm.multiply_impute(frame, "glm", m=2), min_subjects=10)
    fractions, edges, _ = figure.axes[0].patches[0].get_data()
    counts = pd.Series(200 * fractions)
    assert round(counts.sum()) == frame["x"].between(edges[0], edges[-1]).sum()
    assert counts.groupby(counts).sum().round().min() >= 10


@pytest.mark.parametrize(
    ("family", "label", "null_value"),
    [("poisson", "Risk ratio", 1), ("gaussian", "Risk difference", 0)],
)
def test_risk_contrast_has_its_label_and_null_value(family, label, null_value):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "ill": rng.integers(2, size=200)})
    frame.loc[:39, "x"] = np.nan
    result = bm.regress(frame, "ill ~ x", family, m=2)
    forest = plot_forest(result.side_by_side())
    assert forest.legends[0].get_title().get_text() == f"{label} and 95% interval"
    assert forest.axes[0].lines[-1].get_xdata()[0] == null_value
    assert plot_sensitivity(tabulate_sensitivities(result)).axes[0].get_ylabel() == label
