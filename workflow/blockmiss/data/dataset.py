"""A table as read-only arrays, without its original units and text formats."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from blockmiss.data.variable import Variable
from blockmiss.formats.files import PathLike, read_json, write_arrays, write_atomically, write_json
from blockmiss.numerics.arrays import BitMask, BoolArray, Float64Array, FloatArray, IntArray
from blockmiss.numerics.bits import count_bits, pack_bits, unpack_bits

# For each variable, the encoded values of its missing cells, in the order of the subjects.
ImputedValues = list[FloatArray]
# With fewer observed values, a variable supports hardly any predictor.
MIN_OBSERVED_COUNT = 10


@dataclass(frozen=True)
class Dataset:
    """Encoded variables. A cell that is neither observed nor missing is not applicable.

    Only the masks define which cells are observed, so a synthetic dataset can hold the true values
    of its missing cells. All arrays are read-only.

    Attributes:
        variables: One for each row of the arrays.
        values: Shape (variable_count, subject_count).
        observed: Shape (variable_count, word_count).
        missing: The cells to impute, shape (variable_count, word_count).
    """

    variables: list[Variable]
    values: FloatArray
    observed: BitMask
    missing: BitMask

    def __post_init__(self) -> None:
        for name in ("values", "observed", "missing"):
            view = getattr(self, name).view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)

    @property
    def subject_count(self) -> int:
        return self.values.shape[1]

    @property
    def shape(self) -> dict[str, int]:
        """The size for estimates of memory and time. A categorical counts once for each level."""
        return {
            "subjects": self.subject_count,
            "variables": sum(variable.feature_count for variable in self.variables),
        }

    @cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def has_classes(self) -> BoolArray:
        return np.array([variable.has_classes for variable in self.variables], bool)

    @cached_property
    def missing_rates(self) -> Float64Array:
        """The missing fraction of each variable's applicable cells."""
        missing_counts = count_bits(self.missing)
        return missing_counts / np.maximum(missing_counts + count_bits(self.observed), 1)

    def mask_cells(self, cells: BitMask) -> Dataset:
        """Return the same values, with `cells` no longer observed."""
        cells = cells & self.observed
        return replace(self, observed=self.observed & ~cells, missing=self.missing | cells)

    def select_variables(self, indices: IntArray) -> Dataset:
        variables = [self.variables[index] for index in indices]
        return Dataset(
            variables, self.values[indices], self.observed[indices], self.missing[indices]
        )

    def select_subjects(self, indices: IntArray) -> Dataset:
        observed, missing = (
            np.array([pack_bits(unpack_bits(row, self.subject_count)[indices]) for row in mask])
            for mask in (self.observed, self.missing)
        )
        return Dataset(self.variables, self.values.take(indices, axis=1), observed, missing)

    def replace_variable(self, index: int, variable: Variable, values: FloatArray) -> Dataset:
        """Return a copy with `variable` and its `values`, of shape (subject_count,), at `index`."""
        all_variables, all_values = list(self.variables), self.values.copy()
        all_variables[index], all_values[index] = variable, values
        return replace(self, variables=all_variables, values=all_values)

    def save(self, directory: PathLike) -> None:
        directory = Path(directory)
        with write_atomically(directory / "values.npy") as temporary_path:
            np.save(temporary_path, self.values)
        write_arrays(directory / "masks.npz", observed=self.observed, missing=self.missing)
        write_json(directory / "variables.json", [vars(variable) for variable in self.variables])

    @classmethod
    def load(cls, directory: PathLike) -> Dataset:
        """Read what `save` wrote. The values are memory-mapped."""
        directory = Path(directory)
        variables = [
            Variable.from_record(record) for record in read_json(directory / "variables.json")
        ]
        values = np.asarray(np.load(directory / "values.npy", mmap_mode="r"))
        with np.load(directory / "masks.npz") as masks:
            return cls(variables, values, masks["observed"], masks["missing"])
