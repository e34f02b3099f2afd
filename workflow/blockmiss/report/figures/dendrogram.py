"""Figure 3: the complete-linkage dendrogram, truncated to equally many leaves in each cluster."""

import heapq

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import ClusterNode, to_tree

from blockmiss.report.figures import style
from blockmiss.synthesis.blocks import Blocks

_MAX_LEAF_COUNT = 48  # more tick labels would overlap


def plot_dendrogram(blocks: Blocks) -> Figure:
    """Plot the truncated dendrogram, and below it the final clusters of each leaf's variables."""
    figure, (panel,) = style.create_panels(1, row_height=3)
    root = to_tree(blocks.linkage)
    leaves: list[ClusterNode] = []
    _plot_subtree(panel, root, _select_expanded_nodes(root, blocks.clusters), leaves)
    merge_distances = np.append(0, blocks.linkage[:, 2])
    if 1 < blocks.clusters < len(merge_distances):
        cut_distance = merge_distances[-blocks.clusters :][:2].mean()
        label = f"Cut into {blocks.clusters}"
        panel.axhline(cut_distance, color=style.GREY, ls="--", lw=0.8, label=label)

    bar_height = 0.06 * merge_distances.max() or 0.01
    _plot_cluster_fractions(panel, blocks, leaves, bar_height)
    leaf_sizes = [f"{leaf.count:,}" for leaf in leaves]
    panel.set_xticks(np.arange(len(leaves)), leaf_sizes, rotation=90, fontsize=6)
    panel.tick_params(axis="x", length=0)
    panel.set(
        xlim=(-1, len(leaves)),
        ylim=(-1.3 * bar_height, 1.03 * merge_distances.max() or 0.1),
        xlabel="Variables in each branch, coloured by their final clusters",
        ylabel="Largest missingness distance",
    )
    figure.legend(loc="outside right upper")
    return figure


def _plot_cluster_fractions(
    panel: Axes, blocks: Blocks, leaves: list[ClusterNode], bar_height: float
) -> None:
    """Plot a stacked bar below each leaf, with the fraction of its variables in each cluster.

    Refinement reassigns variables after the cut, so a leaf can span several clusters.
    """
    leaf_assignments = [blocks.assignment[leaf.pre_order()] for leaf in leaves]
    fractions = np.array(  # (leaf_count, cluster_count)
        [
            np.bincount(assignment, minlength=blocks.clusters) / len(assignment)
            for assignment in leaf_assignments
        ]
    )
    cumulative_fractions = fractions.cumsum(axis=1)
    for cluster_index in range(blocks.clusters):
        panel.bar(
            np.arange(len(leaves)),
            bar_height * fractions[:, cluster_index],
            width=0.9,
            bottom=-bar_height * (cumulative_fractions[:, cluster_index] + 0.15),
            color=style.get_cluster_colour(cluster_index),
            label=f"Cluster {cluster_index} ({np.sum(blocks.assignment == cluster_index):,})",
        )


def _select_expanded_nodes(root: ClusterNode, cluster_count: int) -> set[int]:
    """Return the IDs of the merges above the cut, and of equally many top merges in each cluster.

    The top merges of the whole tree would all belong to the least compact cluster.
    """
    expanded_ids, cluster_roots = _find_top_merges(root, cluster_count - 1)
    for cluster_root in cluster_roots:
        expanded_ids |= _find_top_merges(cluster_root, _MAX_LEAF_COUNT // cluster_count - 1)[0]
    return expanded_ids


def _find_top_merges(root: ClusterNode, max_count: int) -> tuple[set[int], list[ClusterNode]]:
    """Return the IDs of the last `max_count` merges under `root`, and the subtrees below them."""
    merge_ids: set[int] = set()
    heap = [(-root.id, root)]  # node IDs increase with the merge distance
    while len(merge_ids) < max_count and not heap[0][1].is_leaf():
        _, node = heapq.heappop(heap)
        merge_ids.add(node.id)
        for child in (node.left, node.right):
            heapq.heappush(heap, (-child.id, child))
    return merge_ids, [node for _, node in heap]


def _plot_subtree(
    panel: Axes, node: ClusterNode, expanded_ids: set[int], leaves: list[ClusterNode]
) -> tuple[float, float]:
    """Plot the subtree at `node`, append its leaves to `leaves`, and return the node's (x, y)."""
    if node.id not in expanded_ids:
        leaves.append(node)
        return len(leaves) - 1, 0.0
    left_x, left_y = _plot_subtree(panel, node.left, expanded_ids, leaves)
    right_x, right_y = _plot_subtree(panel, node.right, expanded_ids, leaves)
    panel.plot(
        [left_x, left_x, right_x, right_x],
        [left_y, node.dist, node.dist, right_y],
        color=style.NEAR_BLACK,
        lw=0.6,
    )
    return (left_x + right_x) / 2, node.dist
