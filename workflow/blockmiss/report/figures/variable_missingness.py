"""Figure 5: the distribution of the variables' missing rates in each cluster."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from blockmiss.data.dataset import Dataset
from blockmiss.report.figures import style
from blockmiss.synthesis.blocks import Blocks


def plot_variable_missingness(dataset: Dataset, blocks: Blocks) -> Figure:
    """Plot one histogram for each cluster."""
    figure, axes = style.create_panels(blocks.clusters)
    for cluster_index, panel in enumerate(axes):
        missing_rates = dataset.missing_rates[blocks.assignment == cluster_index]
        panel.hist(missing_rates, 40, range=(0, 1), color=style.get_cluster_colour(cluster_index))
        panel.set(title=f"Cluster {cluster_index}", xlabel="Missing rate")
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for panel in axes[::4]:  # the first column of the grid
        panel.set_ylabel("Variables")
    return figure
