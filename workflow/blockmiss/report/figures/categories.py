"""Figure 4: the distribution of variable categories in each cluster."""

import pandas as pd
from matplotlib.figure import Figure

from blockmiss.data.dataset import Dataset
from blockmiss.report.figures import style
from blockmiss.synthesis.blocks import Blocks

_MAX_CATEGORY_COUNT = 12  # limits the figure's height; rarer categories are merged into one bar


def plot_categories(dataset: Dataset, blocks: Blocks) -> Figure:
    """Plot the fraction of each cluster's variables that is in each category."""
    categories = _classify_variables(dataset)
    fractions = pd.crosstab(categories, blocks.assignment, normalize="columns")
    fractions = fractions.loc[categories.value_counts().index[::-1]]
    positions = range(len(fractions))

    figure, axes = style.create_panels(
        blocks.clusters, row_height=0.7 + 0.17 * len(fractions), sharex=True, sharey=True
    )
    for cluster_index, panel in enumerate(axes):
        variable_count = (blocks.assignment == cluster_index).sum()
        panel.barh(
            positions, fractions[cluster_index], color=style.get_cluster_colour(cluster_index)
        )
        panel.set_yticks(positions, [style.truncate_text(name, 30) for name in fractions.index])
        panel.set(
            title=f"Cluster {cluster_index} (d = {variable_count:,})",
            xlim=(0, 1),
            xlabel="Share of its variables",
            xticks=[0, 0.5, 1],
        )
    return figure


def _classify_variables(dataset: Dataset) -> pd.Series:
    """Return each variable's dictionary category, or its type if no variable has a category."""
    if any(variable.category for variable in dataset.variables):
        categories = pd.Series(
            [variable.category or "No category" for variable in dataset.variables]
        )
    else:
        categories = pd.Series([variable.kind.capitalize() for variable in dataset.variables])
    top_categories = categories.value_counts().index[:_MAX_CATEGORY_COUNT]
    return categories.where(categories.isin(top_categories), "All others")
