"""The missingness matrix, sorted by block. Subjects are binned, so no row shows an individual."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from blockmiss.data.dataset import Dataset
from blockmiss.numerics.arrays import Float64Array, IntArray
from blockmiss.numerics.bits import unpack_bits
from blockmiss.report.figures import style
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.participation import compute_block_masks

_MAX_SUBJECT_BINS = 300  # leaves each bin about two pixels high
_MAX_VARIABLE_BINS = 1200  # about the panel's width in pixels
_AXIS_WIDTH_IN_DIGITS = 60  # how many digits of tick labels fit on the x axis without overlap


def plot_missingness_matrix(dataset: Dataset, blocks: Blocks, min_subjects: int) -> Figure:
    """Plot the missing rates of bins that hold at least `min_subjects` subjects each."""
    subject_bin_count = int(np.clip(dataset.subject_count // min_subjects, 1, _MAX_SUBJECT_BINS))
    subject_edges = np.linspace(0, dataset.subject_count, subject_bin_count + 1).astype(int)
    variable_count = len(dataset.variables)

    figure, (panel,) = style.create_panels(1, row_height=3.6)
    image = panel.imshow(
        _compute_binned_rates(dataset, blocks, subject_edges),
        "Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=(0, variable_count, dataset.subject_count, 0),
        interpolation="nearest",
    )
    _label_clusters(panel, np.bincount(blocks.assignment))
    panel.set(
        xlabel=f"{variable_count:,} variables, by cluster and missing rate",
        ylabel=f"Subjects, by block, in bins of {np.diff(subject_edges).min()} or more",
    )
    figure.colorbar(image, label="Share missing", pad=0.02)
    return figure


def _compute_binned_rates(
    dataset: Dataset, blocks: Blocks, subject_edges: IntArray
) -> Float64Array:
    """Return missing rates of shape (subject_bin_count, variable_bin_count).

    Subjects are sorted by block membership and split at `subject_edges`. Variables are sorted by
    cluster and then by missing rate.
    """
    is_in_block = unpack_bits(
        compute_block_masks(dataset, blocks.assignment), dataset.subject_count
    )
    subject_order = np.lexsort(is_in_block[::-1])
    variable_order = np.lexsort((dataset.missing_rates, blocks.assignment))
    variable_bin_count = min(len(variable_order), _MAX_VARIABLE_BINS)
    variable_edges = np.linspace(0, len(variable_order), variable_bin_count + 1).astype(int)
    rate_sums = []
    for variable_indices in np.split(variable_order, variable_edges[1:-1]):
        subject_rates = unpack_bits(dataset.missing[variable_indices], dataset.subject_count).mean(
            axis=0
        )
        rate_sums.append(np.add.reduceat(subject_rates[subject_order], subject_edges[:-1]))
    return (np.array(rate_sums) / np.diff(subject_edges)).T


def _label_clusters(panel: Axes, cluster_sizes: IntArray) -> None:
    """Mark the cluster boundaries. Label the last cluster, and those wider than their label."""
    cluster_ends = cluster_sizes.cumsum()
    for boundary in cluster_ends[:-1]:
        panel.axvline(boundary, color=style.ORANGE, lw=0.6)
    label_lengths = np.array([len(str(index)) for index in range(len(cluster_sizes))])
    is_labelled = cluster_sizes >= label_lengths * cluster_ends[-1] / _AXIS_WIDTH_IN_DIGITS
    is_labelled[-1] = True
    centers = cluster_ends - cluster_sizes / 2
    panel.set_xticks(centers[is_labelled], [str(index) for index in np.flatnonzero(is_labelled)])
