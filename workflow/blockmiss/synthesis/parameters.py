"""The parameters of the paper's generative model (§2.2). All are aggregate statistics.

The field names are keys in model files, so renaming one changes the file format.
"""

from dataclasses import dataclass, field
from typing import Any

from blockmiss.synthesis.histograms import Histogram


@dataclass(frozen=True)
class ClusterParameters:
    """The parameters of one variable cluster, such as a sub-study.

    Attributes:
        label: The cluster's label in `Blocks.assignment`.
        variables: The number of variables, including the binary ones.
        binary: The number of binary variables.
        structured_rate: The fraction of subjects in the cluster's block.
        alpha: α of the Beta distribution of missing rates outside the block. 0 makes them all 0.
        beta: β of that distribution.
        auc: The AUC with which the core variables predict the block.
        core_variables: Indices into `PaperParameters.core`. If empty, the block is MCAR.
        prevalences: Those of the binary variables. If empty, their thresholds are N(0, 1).
        lasso: One record for each penalty of the LASSO path, for tables and figures.
    """

    label: int
    variables: int
    binary: int
    structured_rate: float
    alpha: float
    beta: float
    auc: float = 0.5
    core_variables: list[int] = field(default_factory=list)
    prevalences: list[float] = field(default_factory=list)
    lasso: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class PaperParameters:
    """The parameters of the paper's generator.

    Attributes:
        clusters: The modelled clusters, which exclude the baseline.
        core: The names of the core variables.
        core_correlation: Their correlation matrix. If None, it is sampled from the histogram "0-0".
        correlations: A histogram for each pair of clusters, keyed by `format_pair_key`.
        left_out: The `cluster` label and the `reason` of each excluded cluster.
    """

    clusters: list[ClusterParameters]
    core: list[str]
    core_correlation: list[list[float]] | None
    correlations: dict[str, Histogram]
    left_out: list[dict[str, Any]] = field(default_factory=list)

    @property
    def variable_count(self) -> int:
        """The number of generated variables."""
        return len(self.core) + sum(cluster.variables for cluster in self.clusters)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> PaperParameters:
        """Deserialize the `paper` object of a model file."""
        clusters = [ClusterParameters(**fields) for fields in record["clusters"]]
        histograms = {key: Histogram(**fields) for key, fields in record["correlations"].items()}
        return cls(**{**record, "clusters": clusters, "correlations": histograms})
