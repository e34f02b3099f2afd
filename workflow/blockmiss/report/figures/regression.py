"""Figures of the user's regression: estimates, method comparison, and sensitivity to MNAR."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from blockmiss.analysis.summary import get_effect_columns
from blockmiss.report.figures import style
from blockmiss.studies.method_comparison.labels import FULL_DATA, LABELS
from blockmiss.studies.method_comparison.ranking import rank_methods, select_ranked_terms

_MAX_TERM_COUNT = 4  # columns of sensitivity panels that fit the page; the table has all terms
_MAX_VARIABLE_COUNT = 4  # rows of those panels
# The column prefix, legend label and colour of each analysis in the forest plot.
_FOREST_SERIES = (
    ("", "Multiple imputation", style.BLUE),
    ("complete_cases_", "Complete cases", style.ORANGE),
)


def _get_null_value(table: pd.DataFrame) -> float:
    """Return the value of no effect: 1 for a ratio, and 0 for a difference."""
    return float(get_effect_columns(table)[0].endswith("_ratio"))


def _format_effect_name(table: pd.DataFrame) -> str:
    """Return the name of the effect in `table`, such as "Risk ratio"."""
    return get_effect_columns(table)[0].replace("_", " ").capitalize()


def plot_forest(table: pd.DataFrame) -> Figure:
    """Plot regression.csv. Each term has its own axis, because their units differ."""
    columns, rows = get_effect_columns(table), select_ranked_terms(table)
    figure, axes = style.create_panels(len(rows), max_columns=3, row_height=0.85)
    for panel, (_, row) in zip(axes, rows.iterrows(), strict=True):
        for position, (prefix, label, colour) in enumerate(_FOREST_SERIES):
            estimate, lower, upper = (row[prefix + name] for name in columns)
            panel.plot([lower, upper], [position] * 2, color=colour)
            panel.plot(
                estimate, position, "o", color=colour, label=label if panel is axes[0] else None
            )
        panel.axvline(_get_null_value(table), color=style.GREY, linewidth=0.7)
        panel.set(title=style.truncate_text(row["term"], 34), yticks=[], ylim=(1.7, -0.7))
        panel.spines["left"].set_visible(False)
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.6g}"))
    figure.legend(
        loc="outside upper center", ncols=2, title=f"{_format_effect_name(table)} and 95% interval"
    )
    return figure


def plot_method_comparison(scores: pd.DataFrame) -> Figure:
    """Plot trial.csv, with a row for each method from best to worst, and a point for each term."""
    methods = rank_methods(scores)["method"].tolist()
    rows = select_ranked_terms(scores)
    full_data_widths = rows[rows["method"] == FULL_DATA].set_index("term")["width"]
    rows = rows[rows["method"].isin(methods)]
    reference_widths = rows["term"].map(full_data_widths)
    term_indices = pd.factorize(rows["term"])[0]
    term_offsets = 0.5 * (term_indices - term_indices.mean()) / (term_indices.max() + 1)
    positions = rows["method"].map(methods.index) + term_offsets

    figure, (bias_panel, coverage_panel, width_panel) = style.create_panels(
        3, row_height=0.5 + 0.3 * len(methods), sharey=True
    )
    for panel, measure, scale in (
        (bias_panel, "bias", 1 / rows["sd"]),
        (coverage_panel, "coverage", 100),
        (width_panel, "width", 1 / reference_widths),
    ):
        values, errors = scale * rows[measure], scale * rows[f"{measure}_mcse"]
        panel.errorbar(
            values, positions, xerr=2 * errors, fmt="o", ms=2.5, lw=0.6, color=style.BLUE
        )
    labels = [style.truncate_text(LABELS.get(method, method)) for method in methods]
    bias_panel.axvspan(-0.5, 0.5, color=style.GREEN, alpha=0.15, linewidth=0)
    bias_panel.set_yticks(range(len(methods)), labels)
    bias_panel.set(xlabel="Bias, in SDs of the estimate", ylim=(len(methods) - 0.5, -0.5))
    coverage_panel.axvspan(92, 98, color=style.GREEN, alpha=0.15, linewidth=0)
    coverage_panel.set_xlim(right=min(coverage_panel.get_xlim()[1], 100.2))
    coverage_panel.set_xlabel("Coverage of 95% intervals (%)")
    width_panel.axvline(1, color=style.GREY, linewidth=0.7)
    width_panel.set_xlabel("Width, relative to\nthe full data's")
    return figure


def plot_sensitivity(table: pd.DataFrame) -> Figure:
    """Plot sensitivity.csv, with a row of panels for each shifted variable."""
    if table.empty:
        return style.create_placeholder("The model has no imputed number or binary to shift.")
    rows = select_ranked_terms(table)
    variables = rows["variable"].unique()[:_MAX_VARIABLE_COUNT]
    column_count = min(rows["term"].nunique(), _MAX_TERM_COUNT)
    figure, axes = style.create_panels(
        len(variables) * column_count, max_columns=column_count, row_height=1.6
    )
    for row_index, variable in enumerate(variables):
        shifts = rows[rows["variable"] == variable]
        for column_index, term in enumerate(_sort_terms_by_sensitivity(shifts)[:column_count]):
            _plot_shifts(
                axes[row_index * column_count + column_index], shifts[shifts["term"] == term]
            )
    for panel in axes[::column_count]:
        panel.set_ylabel(_format_effect_name(table))
    return figure


def _sort_terms_by_sensitivity(shifts: pd.DataFrame) -> pd.Index:
    """Put terms with a tipping point first, and then sort by the range of their z-statistics."""
    by_term = shifts.assign(z=shifts["estimate"] / shifts["std_error"]).groupby("term", sort=False)
    summary = by_term.agg(has_tipping_point=("tips", "any"), z_range=("z", np.ptp))
    return summary.sort_values(["has_tipping_point", "z_range"], ascending=False).index


def _plot_shifts(panel: Axes, shifts: pd.DataFrame) -> None:
    """Plot one term's effect against one variable's shift, and mark the changed conclusions."""
    effect, lower, upper = get_effect_columns(shifts)
    deltas, changed = shifts["delta"], shifts[shifts["tips"]]
    panel.fill_between(deltas, shifts[lower], shifts[upper], color=style.SKY, alpha=0.35, lw=0)
    panel.plot(deltas, shifts[effect], color=style.BLUE, linewidth=1)
    panel.plot(changed["delta"], changed[effect], "o", color=style.RED, markersize=3.5)
    panel.axhline(_get_null_value(shifts), color=style.GREY, linewidth=0.7)
    panel.set_title(style.truncate_text(shifts["term"].iloc[0], 24))
    panel.set_xlabel(f"Shift of {style.truncate_text(shifts['variable'].iloc[0], 16)}")
