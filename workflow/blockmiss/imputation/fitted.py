"""A single imputation method after it has learned from a table, and its file format."""

import json
from dataclasses import asdict, dataclass, replace
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from blockmiss.data.disclosure import DEFAULT_MIN_SUBJECTS, remove_rare_values
from blockmiss.data.encoded_table import encode_table
from blockmiss.data.schema import Schema
from blockmiss.data.schema_inference import find_constants
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, write_arrays
from blockmiss.imputation.completion import Completion, build_completion, require_imputation_memory
from blockmiss.imputation.contract import LearnedArrays, SingleMethod, add_prefix, extract_prefixed
from blockmiss.imputation.lookup import build_single_method, get_method_name
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.memory import require_memory

# Identifies the file to other programs.
FORMAT = "blockmiss imputer"
# Version 1 stored the parameters of the method `gaussian` differently. Version 2 lacks the
# dictionary's fields `has_no_role` and `has_literal_text`.
VERSION = 3
# Separates the names of the method's arrays from the file's other arrays.
_PARAMETER_PREFIX = "learned"


@dataclass(frozen=True)
class FittedImputer:
    """A method with its learned `parameters`, which imputes any rows with the schema's variables.

    `margins` is the training `FeatureMatrix.margins`. `columns` lists all training columns in
    order, including those that are not modelled.
    """

    method: SingleMethod
    schema: Schema
    margins: Float64Array
    parameters: LearnedArrays
    columns: list[str]

    @classmethod
    def from_table(
        cls,
        table: Table,
        method: SingleMethod,
        seed: int,
        for_prediction: bool = True,
        min_subjects: int = DEFAULT_MIN_SUBJECTS,
    ) -> FittedImputer:
        """Learn from `table`.

        With `for_prediction`, undeclared skip patterns are imputed, and nothing observed in fewer
        than `min_subjects` subjects is learned. Otherwise the result imputes the same cells as
        `bm.impute`, and is as confidential as the table itself.
        """
        encoded = encode_table(table, detect_skips=not for_prediction)
        require_memory(method.estimate_megabytes(**encoded.dataset.shape), "This imputer")
        data, schema = encoded.dataset, encoded.schema
        if for_prediction:
            constants = find_constants(encoded.columns, encoded.log_entries, min_subjects)
            schema = replace(schema, constants=constants)
            data, schema = remove_rare_values(data, schema, min_subjects)
        del encoded  # its columns use more memory than the learning
        matrix = FeatureMatrix.from_dataset(data)
        parameters = method.learn(matrix, seed) if matrix.variables else {}
        selected_names = (str(name) for name in table.source.names if table.is_selected(name))
        columns = [name for name in selected_names if name not in table.frame_origin.index_names]
        return cls(method, schema, matrix.margins, parameters, columns)

    def impute(self, table: Table, template: pd.DataFrame | None = None) -> Completion:
        """Impute `table`. The result takes its index and column labels from `template`."""
        encoded = encode_table(table, self.schema)
        require_imputation_memory(self.method, encoded.dataset)
        matrix = FeatureMatrix.from_dataset(encoded.dataset, margins=self.margins)
        if matrix.missing.any():
            self.method.apply(self.parameters, matrix)
        return build_completion(encoded, matrix, template)

    def save(self, path: PathLike) -> None:
        """Write a NumPy archive of plain arrays, of which `about` is JSON text."""
        metadata = {
            "format": FORMAT,
            "version": VERSION,
            "method": get_saved_name(self.method),
            "options": asdict(self.method),
            "columns": self.columns,
            "schema": self.schema.to_record(),
        }
        text = json.dumps(metadata, ensure_ascii=False, default=_to_json_value).encode()
        arrays = add_prefix(_PARAMETER_PREFIX, self.parameters)
        write_arrays(path, about=np.frombuffer(text, np.uint8), margins=self.margins, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> FittedImputer:
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:  # noqa: PTH123
                arrays = dict(archive)
            metadata = json.loads(arrays.pop("about").tobytes())
            margins = arrays.pop("margins")
        except FileNotFoundError:
            raise InputError(f"There is no file {path}. Check the path.") from None
        except BadZipFile, KeyError, ValueError, EOFError:
            raise InputError(f"{path} is not a saved imputer, or is truncated.") from None
        version = metadata["version"]
        if version > VERSION:
            raise InputError(f"{path} has format version {version}: upgrade blockmiss.")
        method = build_single_method(metadata["method"], metadata["options"])
        schema = Schema.from_record(metadata["schema"])
        parameters = extract_prefixed(arrays, _PARAMETER_PREFIX)
        if version == 1 and metadata["method"] == "gaussian":
            from blockmiss.imputation.single.migration import migrate_gaussian_version_1

            parameters = migrate_gaussian_version_1(parameters, schema.variables)
        return cls(method, schema, margins, parameters, metadata["columns"])


def get_saved_name(method: SingleMethod) -> str:
    """Return the name under which `method` is stored. Only built-in methods have one."""
    if name := get_method_name(method):
        return name
    raise InputError("Only a built-in `method` can be saved: an external one would need a pickle.")


def _to_json_value(value: object) -> object:
    """Convert a NumPy scalar to a Python one, and any other level to the text that matches it."""
    return value.item() if isinstance(value, np.generic) else str(value)
