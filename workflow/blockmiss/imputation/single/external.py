"""User-defined imputers: a Python function, a scikit-learn-style class, or a command.

Each receives a numeric table with neutral column names: z-scores for continuous variables, and 0
or 1 for binaries and for the levels of a categorical variable. It returns that table, imputed.
"""

import inspect
import pkgutil
import re
import subprocess
import sys
import tempfile
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.errors import InputError
from blockmiss.imputation.contract import LearnedArrays, SingleMethod
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import FloatArray, IntArray
from blockmiss.numerics.bits import unpack_bits

_TOLERANCE = 1e-4  # for observed cells that were converted to text or float32
_SEED_LIMIT = 2**31  # R and scikit-learn accept no larger seed


@dataclass(frozen=True, kw_only=True)
class External(SingleMethod):
    """`target` is a callable, or an entry of the config's `imputers`."""

    target: Any
    options: dict[str, Any]

    label = "Your own"
    copies = 12  # the imputer receives float64 frames

    @property
    def _entry(self) -> Mapping[str, Any]:
        return self.target if isinstance(self.target, Mapping) else {"python": self.target}

    @property
    def _name(self) -> str:
        fallback = getattr(self.target, "__name__", type(self.target).__name__)
        return self._entry.get("name") or fallback

    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        with self._wrap_errors():
            imputer: Any = None if "command" in self._entry else self._create_imputer(seed)
        if not hasattr(imputer, "transform"):
            raise InputError(
                f"The method {self._name} cannot impute new rows: it needs `fit` and `transform`."
            )
        frame = self._build_frame(matrix, np.arange(len(matrix.values)))
        with self._wrap_errors():
            return {"transformer": deepcopy(imputer).fit(frame)}

    def apply(self, learned: LearnedArrays, matrix: FeatureMatrix) -> None:
        self._impute_features(
            matrix, np.arange(len(matrix.values)), learned["transformer"].transform
        )

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        def impute_frame(frame: pd.DataFrame) -> Any:
            if "command" in self._entry:
                options = self.options | {"seed": seed % _SEED_LIMIT}
                return _run_command(self._entry["command"], frame, options)
            imputer = self._create_imputer(seed)
            return getattr(imputer, "fit_transform", imputer)(frame)

        # Many imputers would drop a column with no observed value.
        self._impute_features(matrix, np.flatnonzero(matrix.observed.any(axis=1)), impute_frame)

    def _create_imputer(self, seed: int) -> Any:
        """Return an instance of the user's class, or their function with `options` bound."""
        target = self._entry["python"]
        if isinstance(target, str):
            if "" not in sys.path:
                sys.path.append("")  # the user's module may be in the working directory
            target = pkgutil.resolve_name(target)
        if hasattr(target, "fit_transform") and not inspect.isclass(target):
            if self.options:
                raise TypeError(
                    f"an instance takes no options, but got {self.options}; pass its class"
                )
            return target
        parameters = inspect.signature(target, annotation_format=Format.FORWARDREF).parameters
        seeds = {key: seed % _SEED_LIMIT for key in ("seed", "random_state") if key in parameters}
        options = seeds | self.options
        return target(**options) if inspect.isclass(target) else partial(target, **options)

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        """Convert any exception from the user's code to an `InputError` that names the method."""
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"The method {self._name} failed: {cause}") from error

    def _build_frame(self, matrix: FeatureMatrix, feature_indices: IntArray) -> pd.DataFrame:
        """Return the imputer's input: a column per selected feature, with NaN where unobserved."""
        if excluded := [
            variable.name for variable in matrix.variables if variable.predictor == "never"
        ]:
            raise InputError(
                f"The method {self._name} receives every variable, so it cannot follow "
                f"predictor=`never` for {excluded}: exclude those variables instead."
            )
        center, scale = _get_center_and_scale(matrix, feature_indices)
        values = matrix.values[feature_indices].T * scale + center
        is_indicator = matrix.is_indicator[feature_indices]
        values[:, is_indicator] = values[:, is_indicator].round()
        values[~unpack_bits(matrix.observed[feature_indices], matrix.subject_count).T] = np.nan
        return pd.DataFrame(values, columns=[f"v{feature + 1}" for feature in feature_indices])

    def _impute_features(
        self,
        matrix: FeatureMatrix,
        feature_indices: IntArray,
        impute_frame: Callable[[pd.DataFrame], Any],
    ) -> None:
        """Call `impute_frame`, validate its output, and write the missing cells to `matrix`."""
        frame = self._build_frame(matrix, feature_indices)
        with self._wrap_errors():
            imputed = np.asarray(impute_frame(frame.copy()), np.float64)
        _validate_output(self._name, matrix, feature_indices, frame.to_numpy(), imputed)
        center, scale = _get_center_and_scale(matrix, feature_indices)
        is_missing = unpack_bits(matrix.missing[feature_indices], matrix.subject_count)
        z_scores = ((imputed - center) / scale).T
        matrix.values[feature_indices] = np.where(
            is_missing, z_scores, matrix.values[feature_indices]
        )


def _get_center_and_scale(
    matrix: FeatureMatrix, feature_indices: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the transformation that maps indicators to 0 and 1, and preserves other z-scores."""
    is_indicator = matrix.is_indicator[feature_indices]
    center = np.where(is_indicator, matrix.center[feature_indices], 0)
    return center, np.where(is_indicator, matrix.scale[feature_indices], 1)


def _run_command(command: list[str], frame: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """Run `command`, with `{input}`, `{output}` and `options` substituted, and read its output."""
    with tempfile.TemporaryDirectory() as directory:
        paths = {"input": Path(directory, "input.csv"), "output": Path(directory, "output.csv")}
        frame.to_csv(paths["input"], index=False, na_rep="NA", float_format="%.9g")
        fields = options | paths
        arguments = [
            re.sub(r"\{(\w+)\}", lambda match: str(fields.get(match[1], match[0])), argument)
            for argument in command
        ]
        process = subprocess.run(
            arguments, capture_output=True, text=True, errors="replace", check=False
        )
        if process.returncode:
            raise RuntimeError(f"exit status {process.returncode}: {process.stderr.strip()[-500:]}")
        return pd.read_csv(paths["output"])


def _validate_output(
    name: str,
    matrix: FeatureMatrix,
    feature_indices: IntArray,
    original: FloatArray,
    imputed: FloatArray,
) -> None:
    """Raise `InputError` unless `imputed` completes `original`, which has a row per subject."""
    if imputed.shape != original.shape:
        raise InputError(
            f"The method {name} returned the shape {imputed.shape}, not {original.shape}."
        )
    is_changed = ~np.isnan(original) & ~np.isclose(imputed, original, _TOLERANCE, _TOLERANCE)
    is_missing = unpack_bits(matrix.missing[feature_indices], matrix.subject_count).T
    errors = {
        "changed observed cells": is_changed,
        "left cells unfilled": is_missing & ~np.isfinite(imputed),
    }
    for description, is_invalid in errors.items():
        if is_invalid.any():
            feature = feature_indices[is_invalid.any(axis=0).argmax()]
            variable = matrix.variables[matrix.variable_indices[feature]]
            raise InputError(
                f"The method {name} {description}: {is_invalid.sum()}, first in {variable.name!r}."
            )
