"""Several completed tables, stored as their imputed values alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np
import pandas as pd

from blockmiss.data.decoding import build_frame, build_mask, copy_frame_labels, decode_values
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.events import build_event_table
from blockmiss.data.imputation_log import list_log_entries
from blockmiss.imputation.sampler.run import SamplerResult
from blockmiss.imputation.sampler.spec import ImputationSpec


class Draws(Sequence[pd.DataFrame]):
    """A sequence of completed frames, with the sampler's diagnostics.

    `multiply_impute` returns one. Fit your model to each frame, and `pool` the fits.

    Example:
        >>> draws = bm.multiply_impute(frame, m=3)
        >>> len(draws), draws[0].shape
        (3, (200, 5))
        >>> draws.predictors["bmi"]
        ['age', 'sex', 'waist', 'sbp']
    """

    def __init__(
        self,
        encoded: EncodedTable,
        spec: ImputationSpec,
        result: SamplerResult,
        template: pd.DataFrame | None = None,
    ) -> None:
        self.encoded = encoded
        self.spec = spec
        self.result = result
        self._template = template

    def __len__(self) -> int:
        return len(self.result.imputations)

    @overload
    def __getitem__(self, index: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, index: slice) -> list[pd.DataFrame]: ...
    def __getitem__(self, index: int | slice) -> pd.DataFrame | list[pd.DataFrame]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        decoded = decode_values(self.encoded, self.result.imputations[index])
        return copy_frame_labels(build_frame(self.encoded, decoded), self._template)

    @property
    def mask(self) -> pd.DataFrame:
        """True for each cell that is imputed in any of the frames."""
        imputations = self.result.imputations
        if not self.encoded.constraints.logic.rules:
            imputations = imputations[:1]  # only rules make the masks differ
        decoded = (decode_values(self.encoded, imputed) for imputed in imputations)
        return copy_frame_labels(build_mask(self.encoded, decoded), self._template)

    @property
    def events(self) -> pd.DataFrame:
        """A row for each column with cells that are not imputed, and for each fallback."""
        log_entries = list_log_entries(self.encoded, self.result.imputations[0])
        return build_event_table(log_entries + self.result.log_entries)

    @property
    def predictors(self) -> dict[str, list[str]]:
        """For each imputed variable, the names of its predictors."""
        return self.result.predictors

    @property
    def learners(self) -> dict[str, str]:
        """For each imputed variable, the learner that sampled it most often."""
        by_variable = self.traces.groupby("variable", sort=False)["learner"]
        return by_variable.agg(lambda names: names.mode().iloc[0]).to_dict()

    @cached_property
    def traces(self) -> pd.DataFrame:
        """The imputed mean and SD, and the learner, by variable, chain and iteration."""
        columns = ["variable", "chain", "iteration", "mean", "sd", "learner"]
        return pd.DataFrame(self.result.traces, columns=None if self.result.traces else columns)

    @property
    def choices(self) -> pd.DataFrame:
        """The learner of each row of `traces`, and the scores by which SIIMS selected it."""
        return self.traces.drop(columns=["mean", "sd"])

    @property
    def rhat(self) -> pd.DataFrame:
        """Split R-hat of both traces, after the burn-in. It is empty where one pass was exact."""
        rhat = pd.DataFrame.from_dict(self.result.variable_rhats, "index", columns=["mean", "sd"])
        return rhat.rename_axis("variable")

    def long(self) -> pd.DataFrame:
        """Stack all the tables, for R's `as.mids` or Stata's `mi import flong`.

        Returns:
            A frame in which `.id` is the row, and `.imp` the imputation. Number 0 is the original.
        """
        return pd.concat(self.stack(), ignore_index=True)

    def stack(self, clean: bool = False) -> Iterator[pd.DataFrame]:
        """Yield the frames of `long` one at a time.

        Args:
            clean: Return only the ID and the selected columns, and normalize the levels' text.
        """
        index = None if self._template is None else self._template.index
        for number, imputed in enumerate([None, *self.result.imputations]):
            decoded = None if imputed is None else decode_values(self.encoded, imputed)
            frame = build_frame(self.encoded, decoded, clean=clean)
            key_columns = {".imp": number, ".id": np.arange(1, len(frame) + 1)}
            if index is not None and index.name not in (None, *frame):
                key_columns[index.name] = index
            yield pd.concat([pd.DataFrame(key_columns), frame], axis=1)
