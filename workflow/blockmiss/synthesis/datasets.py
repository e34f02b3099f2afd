"""Datasets with masked cells whose true values are known."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, read_json, write_arrays, write_json
from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array, IntArray

if TYPE_CHECKING:
    import pandas as pd

    from blockmiss.synthesis.margins import Margin

# Only the oracle reads latent normals, and it scores a sample: it solves one system per subject.
MAX_LATENT_SUBJECTS = 2000


@dataclass(frozen=True)
class MaskedDataset:
    """A real or synthetic dataset, with one mask for each missingness mechanism.

    Attributes:
        truth: The dataset before masking.
        clusters: The cluster label of each variable.
        masks: The cells that each mechanism masks, with shape (variable_count, word_count).
        blocks: The subset of each mask that lies in blocks.
    """

    truth: Dataset
    clusters: IntArray
    masks: dict[str, BitMask]
    blocks: dict[str, BitMask]

    def apply_mask(self, mechanism: str) -> Dataset:
        """Return `truth` with the cells in the mask of `mechanism` marked as missing."""
        if mechanism not in self.masks:
            raise InputError(f"mechanism must be {' or '.join(self.masks)}, not {mechanism!r}.")
        return self.truth.mask_cells(self.masks[mechanism])

    @property
    def observed_dataset(self) -> Dataset:
        """A synthetic dataset with its structured missingness, or a real dataset unchanged."""
        return self.apply_mask("structured") if "structured" in self.masks else self.truth

    def save(self, directory: PathLike, /) -> None:
        """Write intermediate files into `directory`."""
        self.truth.save(directory)
        write_arrays(Path(directory, "mechanisms.npz"), **self.masks)
        write_arrays(Path(directory, "blocks.npz"), **self.blocks)
        write_json(Path(directory, "clusters.json"), self.clusters.tolist())


@dataclass(frozen=True)
class Twin(MaskedDataset):
    """A synthetic dataset whose missing values are known, as `Model.generate` returns it.

    Attributes:
        covariance: The covariance matrix of the latent normal variables.
        owner: For each latent variable, the index of the variable that it generates.
        margins: For each latent variable, the distribution to which it is transformed.
        latent: The latent values of the first 2,000 subjects, one column for each subject.
        projection: The distance of `covariance` from the sampled or estimated correlations.

    Example:
        >>> synthetic = bm.fit_model(frame, bm.find_blocks(frame, clusters=2)).generate()
        >>> synthetic.complete.shape == synthetic.observed.shape
        True
    """

    covariance: Float64Array
    owner: IntArray
    margins: list["Margin"]  # noqa: UP037 (quoted, so that `inspect.signature` works)
    latent: Float32Array
    projection: dict[str, float]

    @property
    def complete(self) -> pd.DataFrame:
        """The frame before masking. A cell that does not apply has its `otherwise`, or is empty."""
        from blockmiss.data.frames import to_frame

        return to_frame(self.truth)

    @property
    def observed(self) -> pd.DataFrame:
        """The frame with structured missingness."""
        return self.masked("structured")

    def masked(self, mechanism: str) -> "pd.DataFrame":  # noqa: UP037 (as for `margins`)
        """Return the frame with the missing cells of one mechanism.

        Args:
            mechanism: `structured`, `mcar`, or `mnar` if `Model.generate` was given `mnar`.

        Returns:
            A frame with the shape of `complete`.
        """
        from blockmiss.data.frames import to_frame

        return to_frame(self.apply_mask(mechanism))

    def save(self, folder: PathLike) -> None:
        """Write intermediate files into the directory `folder`."""
        super().save(folder)
        write_arrays(
            Path(folder, "normals.npz"),
            covariance=self.covariance,
            owner=self.owner,
            latent=self.latent,
        )
        write_json(Path(folder, "margins.json"), [asdict(margin) for margin in self.margins])
        write_json(Path(folder, "projection.json"), self.projection)


def load_masked_dataset(directory: PathLike) -> MaskedDataset:
    """Read the dataset and masks that `MaskedDataset.save` or `Twin.save` wrote to `directory`."""
    with (
        np.load(Path(directory, "mechanisms.npz")) as masks,
        np.load(Path(directory, "blocks.npz")) as block_masks,
    ):
        labels = np.array(read_json(Path(directory, "clusters.json")))
        return MaskedDataset(Dataset.load(directory), labels, dict(masks), dict(block_masks))


def load_synthetic_dataset(directory: PathLike) -> Twin:
    """Read everything that `Twin.save` wrote to `directory`."""
    from blockmiss.synthesis.margins import Margin

    with np.load(Path(directory, "normals.npz")) as latent_arrays:
        return Twin(
            **vars(load_masked_dataset(directory)),
            **latent_arrays,
            margins=[Margin(**fields) for fields in read_json(Path(directory, "margins.json"))],
            projection=read_json(Path(directory, "projection.json")),
        )
