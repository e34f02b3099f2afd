"""Clusters of variables that go missing together (paper §2.3, steps 1 and 3)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from blockmiss.formats.files import PathLike, write_arrays
from blockmiss.numerics.arrays import Float64Array, IntArray

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Blocks:
    """Clusters of variables that go missing together, as `find_blocks` returns them.

    Attributes:
        names: The variables' names.
        assignment: The cluster label of each variable. Cluster 0 has the lowest missing rate;
            the others are numbered by decreasing size.
        linkage: The dendrogram, as a SciPy linkage matrix.

    Example:
        >>> int(bm.find_blocks(frame, clusters=2).labels["age"])
        0
    """

    names: list[str]
    assignment: IntArray
    linkage: Float64Array

    @property
    def clusters(self) -> int:
        """The number of clusters."""
        return int(self.assignment.max()) + 1

    @property
    def labels(self) -> pd.Series:
        """The cluster labels, indexed by variable name."""
        import pandas as pd

        return pd.Series(self.assignment, pd.Index(self.names, name="variable"), name="cluster")

    def save(self, path: PathLike) -> None:
        """Write the clusters to an intermediate file.

        Args:
            path: The output file. Its format may change between releases.
        """
        write_arrays(path, names=self.names, assignment=self.assignment, linkage=self.linkage)

    @classmethod
    def load(cls, path: PathLike) -> Blocks:
        """Read an intermediate file.

        Args:
            path: A file that `save` wrote.
        """
        with np.load(path) as arrays:
            return cls(arrays["names"].tolist(), arrays["assignment"], arrays["linkage"])
