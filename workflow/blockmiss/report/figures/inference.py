"""The figures of the two SIIMS studies. Error bars are 95% Monte Carlo intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
from statsmodels.stats.proportion import proportion_confint

from blockmiss.report.figures import style

_MEASURE_LABELS = {
    "bias": "Bias",
    "rmse": "RMSE",
    "variance": "Variance",
    "coverage": "Coverage of 95% intervals",
}
_SCENARIO_LABELS = {"nhanes": "Real patterns", "outcome": "Gaps by the outcome"}
_LEARNER_LABELS = {
    "glm": "GLM",
    "cart": "CART",
    "forest": "Forest, normal draws",
    "donor_forest": "Forest, donors",
    "bart": "BART",
}
_NOMINAL_VALUES = {"bias": 0, "coverage": 0.95}  # shown as reference lines
_BAR_THICKNESS = 0.16  # the five learners' bars occupy 0.8 of a method's row
_SAMPLE_SIZE_OFFSET = 0.32  # separates up to three sample sizes within a method's row


def plot_inference(figure_name: str, table: pd.DataFrame, method_labels: dict[str, str]) -> Figure:
    """Plot `figure_name`, which is a performance measure, `choices` or the run time."""
    if figure_name in _MEASURE_LABELS:
        return _plot_measure(table, figure_name, method_labels)
    if figure_name == "choices":
        return _plot_learner_choices(table, method_labels)
    return _plot_run_time(table, method_labels)


def _plot_measure(performance: pd.DataFrame, measure: str, method_labels: dict[str, str]) -> Figure:
    """Plot `measure` in one panel for each scenario and coefficient."""
    groups = performance.groupby(["scenario", "term"], sort=False)
    figure, axes = style.create_panels(
        len(groups), max_columns=3, row_height=0.9 + 0.13 * len(method_labels), sharey=True
    )
    has_several_scenarios = performance["scenario"].nunique() > 1
    for panel, ((scenario, term), rows) in zip(axes, groups, strict=True):
        _plot_points(panel, rows, measure, method_labels, add_labels=panel is axes[0])
        title = f"{_get_scenario_label(scenario)}:\n{term}" if has_several_scenarios else term
        panel.set(
            title=f"{title} (true {rows['truth'].iloc[0]:.3g})", xlabel=_MEASURE_LABELS[measure]
        )
        if measure in _NOMINAL_VALUES:
            panel.axvline(_NOMINAL_VALUES[measure], color=style.GREY, lw=0.7, zorder=0)
        if measure == "coverage":
            panel.set_xlim(-0.02, 1.02)
        elif measure != "bias":
            panel.set_xlim(left=0)
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.ticklabel_format(axis="x", scilimits=(-3, 3))
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def _plot_run_time(performance: pd.DataFrame, method_labels: dict[str, str]) -> Figure:
    """Plot each method's CPU time in one panel for each scenario."""
    timings = performance.drop_duplicates(["scenario", "subjects", "method"])
    groups = timings.groupby("scenario", sort=False)
    figure, axes = style.create_panels(
        len(groups), row_height=0.9 + 0.13 * len(method_labels), sharey=True
    )
    for panel, (scenario, rows) in zip(axes, groups, strict=True):
        _plot_points(panel, rows, "seconds", method_labels, add_labels=panel is axes[0])
        panel.set(
            title=_get_scenario_label(scenario),
            xlabel="Core-seconds to impute, fit and pool",
            xscale="log",
        )
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def _plot_learner_choices(choices: pd.DataFrame, method_labels: dict[str, str]) -> Figure:
    """Plot how often each learner is selected, in one panel for each scenario and sample size."""
    groups = choices.groupby(["scenario", "subjects"], sort=False)
    methods = choices["method"].unique().tolist()
    figure, axes = style.create_panels(
        len(groups), max_columns=2, row_height=0.8 + 0.45 * len(methods), sharey=True, sharex=True
    )
    for panel, ((scenario, subject_count), rows) in zip(axes, groups, strict=True):
        for learner_index, (learner, learner_label) in enumerate(_LEARNER_LABELS.items()):
            learner_rows = rows[rows["learner"] == learner]
            if learner_rows.empty:
                continue
            offset = _BAR_THICKNESS * (learner_index - len(_LEARNER_LABELS) // 2)
            panel.barh(
                learner_rows["method"].map(methods.index) + offset,
                learner_rows["share"],
                _BAR_THICKNESS,
                xerr=2 * learner_rows["share_mcse"].fillna(0),
                error_kw={"lw": 0.6},
                color=style.PALETTE[learner_index],
                label=learner_label if panel is axes[0] else None,
            )
        panel.hlines(np.arange(1, len(methods)) - 0.5, 0, 1, color=style.GREY, lw=0.3)
        panel.set_yticks(range(len(methods)), [method_labels[method] for method in methods])
        panel.set(
            title=f"{_get_scenario_label(scenario)}, n = {subject_count:,}",
            xlabel="Share of choices",
            xlim=(0, 1),
            ylim=(len(methods) - 0.5, -0.5),
        )
    figure.legend(loc="outside upper right", ncols=5)
    return figure


def _plot_points(
    panel: Axes, rows: pd.DataFrame, measure: str, method_labels: dict[str, str], add_labels: bool
) -> None:
    """Plot `measure` by method and sample size. `add_labels` adds the sizes to the legend."""
    groups = rows.groupby("subjects")
    for size_index, (subject_count, size_rows) in enumerate(groups):
        offset = _SAMPLE_SIZE_OFFSET * (size_index - (len(groups) - 1) / 2)
        label = f"n = {subject_count:,}, {size_rows['replicates'].max()} replicates"
        panel.errorbar(
            size_rows[measure],
            size_rows["method"].map(list(method_labels).index) + offset,
            xerr=_compute_error_bars(size_rows, measure),
            fmt=style.get_marker(size_index),
            ms=3,
            lw=0.8,
            color=style.PALETTE[size_index],
            label=label if add_labels else None,
        )
    panel.set_yticks(np.arange(len(method_labels)), list(method_labels.values()))
    panel.set_ylim(len(method_labels) - 0.5, -0.5)


def _compute_error_bars(rows: pd.DataFrame, measure: str) -> np.ndarray:
    """Return half-widths of shape (row_count,), or for coverage (2, row_count): lower and upper.

    Coverage uses the Wilson interval, whose width is positive even at a coverage of 0 or 1.
    """
    if measure != "coverage":
        return 2 * rows[f"{measure}_mcse"].fillna(0).to_numpy()
    covered_counts = (rows["coverage"] * rows["replicates"]).round()
    bounds = proportion_confint(covered_counts, rows["replicates"], method="wilson")
    return np.abs(np.array(bounds) - rows["coverage"].to_numpy())


def _get_scenario_label(scenario: object) -> str:
    return _SCENARIO_LABELS.get(str(scenario), str(scenario).capitalize())
