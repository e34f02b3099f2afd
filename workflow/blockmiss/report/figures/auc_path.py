"""Cross-validated AUC along the LASSO path."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from blockmiss.report.figures import style
from blockmiss.synthesis.model import Model

# The flag of each highlighted path point, with its marker and colour.
_HIGHLIGHTS = (("best", "^", style.NEAR_BLACK), ("chosen", "o", style.ORANGE))


def plot_auc_path(model: Model) -> Figure:
    """Plot one panel for each cluster of `model` that has a LASSO path."""
    clusters = [cluster for cluster in model.paper.clusters if cluster.lasso]
    figure, axes = style.create_panels(len(clusters), max_columns=3, row_height=2.2)
    if not clusters:
        axes[0].text(0.5, 0.5, "No modelled cluster has a block to predict", ha="center")
        axes[0].set_axis_off()
    for cluster, panel in zip(clusters, axes, strict=False):
        _plot_path(panel, [point for point in cluster.lasso if point["penalty"] > 0])
        panel.set(
            title=f"Cluster {cluster.label}", xlabel="Penalty λ", ylabel="Cross-validated AUC"
        )
    return figure


def _plot_path(panel: Axes, points: list[dict[str, Any]]) -> None:
    """Plot AUC against the penalty on a log axis. Every penalty in `points` is positive."""
    penalties = [point["penalty"] for point in points]
    panel.plot(penalties, [point["auc"] for point in points], ".-", color=style.BLUE, ms=3, lw=1)
    if not points:
        return
    for flag, marker, colour in _HIGHLIGHTS:
        for point in points:
            if point[flag]:
                label = f"{flag.capitalize()}: {point['variables']} variables"
                panel.plot(point["penalty"], point["auc"], marker, color=colour, ms=5, label=label)
    panel.set_xscale("log")
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    tick_step = max(len(points) // 3, 1)
    panel.set_xticks([float(f"{penalty:.1g}") for penalty in penalties[::tick_step]])
    panel.legend(loc="lower left")
