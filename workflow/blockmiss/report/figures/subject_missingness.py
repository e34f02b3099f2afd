"""Figure 6: the distribution of the subjects' missing fractions in each cluster."""

from matplotlib.figure import Figure

from blockmiss.data.dataset import Dataset
from blockmiss.report.figures import style
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.participation import MIN_BLOCK_FRACTION, compute_missing_fractions


def plot_subject_missingness(dataset: Dataset, blocks: Blocks) -> Figure:
    """Plot one histogram for each cluster, with the threshold of block membership."""
    figure, axes = style.create_panels(blocks.clusters)
    for cluster_index, panel in enumerate(axes):
        missing_fractions = compute_missing_fractions(dataset, blocks.assignment == cluster_index)
        panel.hist(
            missing_fractions, 20, range=(0, 1), color=style.get_cluster_colour(cluster_index)
        )
        panel.axvline(MIN_BLOCK_FRACTION, color=style.RED, lw=0.9)
        block_rate = (missing_fractions >= MIN_BLOCK_FRACTION).mean()
        title = f"Cluster {cluster_index}\n{block_rate:.0%} past the 90% line"
        panel.set(title=title, xlabel="Share of it missing")
    for panel in axes[::4]:  # the first column of the grid
        panel.set_ylabel("Subjects")
    return figure
