"""Coverage and bias in each validation scenario, with one point for each coefficient."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from blockmiss.report.figures.style import BLUE, GREEN, ORANGE, WIDTH

# Each method's label, colour, and vertical offset within a scenario's row.
_METHOD_STYLES = {
    "complete_cases": ("Complete cases", ORANGE, 0.17),
    "default": ("blockmiss", BLUE, -0.17),
}
_ACCEPTABLE_COVERAGE = (91, 99)  # percent: within 4 points of the nominal 95
_ACCEPTABLE_BIAS = (0, 0.5)  # SDs of the estimate; at 0.5, a 95% interval still covers 92%


def plot_validation(performance: pd.DataFrame) -> Figure:
    """Plot one row for each scenario in `performance`, and shade the acceptable ranges."""
    scenarios = list(performance["scenario"].unique())
    figure = Figure(figsize=(WIDTH, 1.2 + 0.22 * len(scenarios)))
    coverage_panel, bias_panel = figure.subplots(1, 2, sharey=True)
    for method, (label, colour, offset) in _METHOD_STYLES.items():
        rows = performance[performance["method"] == method]
        positions = rows["scenario"].map(scenarios.index) + offset
        standardized_bias = rows["bias"].abs() / np.sqrt(rows["variance"])
        marker_style = {"s": 12, "color": colour, "linewidths": 0, "clip_on": False}
        coverage_panel.scatter(100 * rows["coverage"], positions, label=label, **marker_style)
        bias_panel.scatter(standardized_bias, positions, **marker_style)
    coverage_panel.axvspan(
        *_ACCEPTABLE_COVERAGE, color=GREEN, alpha=0.15, linewidth=0, label="Pass"
    )
    bias_panel.axvspan(*_ACCEPTABLE_BIAS, color=GREEN, alpha=0.15, linewidth=0)
    coverage_panel.set(xlabel="Coverage of 95% intervals (%)", xlim=(0, 100))
    coverage_panel.set_yticks(range(len(scenarios)), scenarios)
    coverage_panel.set_ylim(len(scenarios) - 0.5, -0.5)
    bias_panel.set_xscale("symlog", linthresh=1)
    bias_panel.set_xticks([0, 0.5, 1, 2, 5, 10], ["0", "0.5", "1", "2", "5", "10"])
    bias_panel.set(xlabel="Bias, in SDs of the estimate", xlim=(0, None))
    for panel in (coverage_panel, bias_panel):
        panel.set_yticks(np.arange(len(scenarios)) + 0.5, minor=True)
        panel.tick_params(axis="y", which="both", length=0)
        panel.grid(axis="y", which="minor", color="#E5E5E5", linewidth=0.5)
    figure.legend(loc="outside upper center", ncols=3)
    return figure
