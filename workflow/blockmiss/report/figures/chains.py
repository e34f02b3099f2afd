"""Diagnostic plots of multiple imputation: chain traces, and observed against imputed values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from blockmiss.data.variable import Variable
from blockmiss.formats.value_text import format_value
from blockmiss.imputation.sampler.draws import Draws
from blockmiss.numerics.arrays import Float64Array, IntArray
from blockmiss.numerics.bits import unpack_bits
from blockmiss.report.figures import style

_COLUMN_COUNT = 4  # panels that fit the width of a page
_MAX_PANEL_COUNT = 16  # four rows of them


def plot_traces(draws: Draws) -> Figure:
    """Plot the mean imputed value by iteration, for the variables with the largest R-hat."""
    rhats = draws.rhat["mean"].sort_values(ascending=False).head(_MAX_PANEL_COUNT)
    if rhats.empty:
        return style.create_placeholder(
            "One pass drew these imputations exactly, so there is no chain to show."
        )
    figure, axes = style.create_panels(len(rhats), max_columns=_COLUMN_COUNT, row_height=1.6)
    for panel, (name, rhat) in zip(axes, rhats.items(), strict=False):
        for chain, trace in draws.traces[draws.traces["variable"] == name].groupby("chain"):
            colour = style.get_cluster_colour(chain - 1)
            panel.plot(trace["iteration"], trace["mean"], lw=0.8, color=colour)
        panel.set(title=f"{style.truncate_text(name, 22)}\nR-hat {rhat:.2f}", xlabel="Iteration")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for panel in axes[::_COLUMN_COUNT]:
        panel.set_ylabel("Mean imputed value")
    return figure


def plot_distributions(draws: Draws, min_subjects: int = 10) -> Figure:
    """Plot observed and imputed values of the most missing variables. Under MAR they may differ.

    No bar, level or axis limit represents fewer than `min_subjects` observed subjects.
    """
    dataset = draws.encoded.dataset
    sorted_indices = np.argsort(-dataset.missing_rates)[:_MAX_PANEL_COUNT]
    indices = [index for index in sorted_indices if dataset.missing_rates[index]]
    if not indices:
        return style.create_placeholder("No value was imputed.")
    figure, axes = style.create_panels(len(indices), max_columns=_COLUMN_COUNT, row_height=1.5)
    for panel, index in zip(axes, indices, strict=False):
        variable = dataset.variables[index]
        observed = dataset.values[index][
            unpack_bits(dataset.observed[index], dataset.subject_count)
        ]
        imputed = np.concatenate([imputation[index] for imputation in draws.result.imputations])
        observed, imputed = (
            variable.center + variable.scale * values.astype(float)
            for values in (observed, imputed)
        )
        _plot_histograms(panel, variable, observed, imputed, min_subjects)
    for panel in axes[::_COLUMN_COUNT]:
        panel.set_ylabel("Fraction")
    figure.legend(axes[0].patches, ["Observed", "Imputed"], loc="outside upper right", ncols=2)
    return figure


def _plot_histograms(
    panel: Axes,
    variable: Variable,
    observed: Float64Array,
    imputed: Float64Array,
    min_subjects: int,
) -> None:
    """Plot one variable. `observed` and `imputed` are in its units, or are level indices."""
    counts: np.ndarray
    if variable.has_classes:
        edges = np.arange(len(variable.levels) + 1, dtype=np.float64) - 0.5
        counts = np.histogram(observed, edges)[0]
        counts[counts < min_subjects] = 0
        labels = [
            style.truncate_text(format_value(level), 24 // len(edges) + 2) if count else ""
            for level, count in zip(variable.levels, counts, strict=True)
        ]
        panel.set_xticks(range(len(labels)), labels)
    else:
        edges = _compute_bin_edges(observed, imputed, min_subjects, variable.whole)
        counts = _merge_sparse_bins(np.histogram(observed, edges)[0], min_subjects)
    panel.stairs(counts / len(observed), edges, fill=True, color=style.SKY)
    panel.stairs(np.histogram(imputed, edges)[0] / len(imputed), edges, color=style.PALETTE[5])
    panel.set_title(style.truncate_text(variable.name, 22))


def _merge_sparse_bins(counts: IntArray, min_subjects: int) -> Float64Array:
    """Average `counts` within groups of adjacent bins that each have at least `min_subjects`."""
    group_indices, group_index, group_total = np.zeros(len(counts), int), 0, 0
    for bin_index, count in enumerate(counts):
        if group_total >= min_subjects and counts[bin_index:].sum() >= min_subjects:
            group_index, group_total = group_index + 1, 0
        group_indices[bin_index] = group_index
        group_total += count
    totals = np.bincount(group_indices, counts)
    return (totals * (totals >= min_subjects) / np.bincount(group_indices))[group_indices]


def _compute_bin_edges(
    observed: Float64Array, imputed: Float64Array, min_subjects: int, is_integer: bool
) -> Float64Array:
    """Return round edges that omit the extreme values. With `is_integer` they are half-integers."""
    tail_fraction = min(max(min_subjects / len(observed), 0.005), 0.25)
    limits = [
        *np.quantile(observed, [tail_fraction, 1 - tail_fraction]),
        *np.nanquantile(imputed, [0.02, 0.98]),
    ]
    edges = np.array(MaxNLocator(25, integer=is_integer).tick_values(min(limits), max(limits)))
    return np.append(edges, 2 * edges[-1] - edges[-2]) - 0.5 * is_integer
