"""The scikit-learn transformer."""

import warnings
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted, validate_data

from blockmiss.data.dictionary import DictionaryLike
from blockmiss.data.disclosure import DEFAULT_MIN_SUBJECTS
from blockmiss.data.events import format_events
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike
from blockmiss.imputation import DEFAULT_SINGLE
from blockmiss.imputation.completion import Completion
from blockmiss.imputation.fitted import FittedImputer, get_saved_name
from blockmiss.imputation.lookup import build_single_method
from blockmiss.numerics.threads import use_threads
from blockmiss.options import Count, drop_none_values, validate_arguments, validate_value


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn from some subjects, and impute others. Use it for prediction.

    In a `Pipeline` it learns from each training fold alone, and it never looks at `y`. Keep the
    outcome out of `X`. A subject gets the same values alone as in any batch. An option left at
    None takes the method's default.

    Args:
        method: `auto`, `gaussian`, `iterative`, `softimpute` or `mean`; or a custom class
            with `fit` and `transform`.
        k: For `iterative`, the number of predictors of each variable (50).
        selection: For `iterative`, how they are chosen (`mixed`).
        sweeps: For `iterative`, the passes over the variables (3).
        rank: For `softimpute`, the rank as a fraction of full rank (0.3).
        tolerance: For `softimpute`, the relative change at which it stops (1e-5).
        iterations: For `softimpute`, the maximum number of iterations (100).
        options: The options of any other method, by name.
        dictionary: A variable dictionary, as a path or a frame.
        min_subjects: No value that is observed in fewer subjects is learned or stored.
        seed: Fixes the result.
        threads: The number of threads. None means every core.

    Example:
        >>> imputer = bm.Imputer("iterative", k=10).fit(frame.iloc[:150])
        >>> int(imputer.transform(frame.iloc[150:]).isna().sum().sum())
        0
    """

    def __init__(
        self,
        method: Any = DEFAULT_SINGLE,
        *,
        k: int | None = None,
        selection: Literal["correlation", "missingness", "mixed"] | None = None,
        sweeps: int | None = None,
        rank: float | None = None,
        tolerance: float | None = None,
        iterations: int | None = None,
        options: dict[str, Any] | None = None,
        dictionary: DictionaryLike = None,
        min_subjects: int = DEFAULT_MIN_SUBJECTS,
        seed: int = 1,
        threads: int | None = None,
    ) -> None:
        self.method = method
        self.k = k
        self.selection = selection
        self.sweeps = sweeps
        self.rank = rank
        self.tolerance = tolerance
        self.iterations = iterations
        self.options = options
        self.dictionary = dictionary
        self.min_subjects = min_subjects
        self.seed = seed
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's type, and how to impute it.

        Args:
            X: A data frame, or an array of numbers.
            y: Ignored.

        Returns:
            The imputer itself.
        """
        method_options = self.get_params(deep=False)
        for name in ("method", "options", "dictionary", "min_subjects", "seed", "threads"):
            del method_options[name]
        method = build_single_method(
            self.method, drop_none_values(**method_options) | (self.options or {})
        )
        validate_value("seed", self.seed, int)
        validate_value("min_subjects", self.min_subjects, Count)
        if isinstance(X, pd.DataFrame):
            validate_data(self, X.rename(columns=str), skip_check_array=True)
        else:
            X = pd.DataFrame(self._validate_array(X, reset=True))
        with use_threads(self.threads):
            table = Table.from_frame(X, self.dictionary)
            self.fitted_ = FittedImputer.from_table(
                table, method, self.seed, min_subjects=self.min_subjects
            )
        return self

    def transform(self, X: Any) -> Any:
        """Impute the missing cells. A new level, or a cell that stays empty, raises a warning.

        Args:
            X: Rows with the fitted columns, in the fitted order. Other columns are copied. After
                `set_output`, exactly the fitted columns, in any order.

        Returns:
            An imputed copy: a data frame if `X` has the fitted names, and otherwise an array.
        """
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            X = self._order_columns(X)
        result = self.transform_with_details(X)
        for message in format_events(result.events):
            warnings.warn(message, stacklevel=2)
        has_names = isinstance(X, pd.DataFrame) and {*self.fitted_.columns} <= {*map(str, X)}
        return result.frame if has_names else result.frame.to_numpy()

    def transform_with_details(self, X: Any) -> Completion:
        """Like `transform`, with events instead of warnings.

        Args:
            X: Rows with the fitted columns. A data frame may have them in any order.

        Returns:
            The imputed frame, the mask of imputed cells, and the events.
        """
        check_is_fitted(self)
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(self._validate_array(X, reset=False), columns=self.fitted_.columns)
            named_frame = X
        elif hasattr(self, "feature_names_in_"):
            named_frame = X
        else:  # fitted to an array, so the columns are matched by position
            validate_data(self, X, reset=False, skip_check_array=True)
            named_frame = X.set_axis(self.fitted_.columns, axis=1)
        with use_threads(self.threads):
            return self.fitted_.impute(Table.from_frame(named_frame), template=X)

    @validate_arguments
    def save(self, path: PathLike) -> None:
        """Write the fitted imputer, for `load_imputer` or `blockmiss impute --using`.

        Args:
            path: The file to write. It holds no pickle, and no value of fewer than `min_subjects`.
        """
        check_is_fitted(self)
        self.fitted_.save(path)

    def _order_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the fitted columns in the fitted order, or raise `InputError`.

        After `set_output`, scikit-learn labels the output with the fitted names by position, so
        the columns are reordered. Otherwise its contract requires an error for another order.
        """
        fitted_names, names = self.feature_names_in_.tolist(), frame.columns.map(str)
        if _get_output_config("transform", self)["dense"] != "default":
            if sorted(names) == sorted(fitted_names):
                return frame.iloc[:, names.get_indexer(fitted_names)]
        elif (present_names := names[names.isin(fitted_names)]).tolist() == fitted_names:
            return frame
        elif len(present_names) == len(fitted_names):
            names = present_names  # the order is the fault, and not the other columns
        try:
            validate_data(self, pd.DataFrame(columns=names), reset=False, skip_check_array=True)
        except ValueError as error:
            raise InputError(f"{error}Pass `X[imputer.feature_names_in_]`.") from None
        return frame

    def _validate_array(self, X: Any, reset: bool) -> np.ndarray:
        return validate_data(
            self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan"
        )

    def __sklearn_tags__(self) -> Any:
        """Declare that missing values are allowed, and that floats keep their precision."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@validate_arguments
def load_imputer(path: PathLike) -> Imputer:
    """Open a saved imputer.

    Args:
        path: A file from `Imputer.save` or `blockmiss impute --save`.

    Returns:
        The fitted imputer.

    Example:
        >>> bm.Imputer("mean").fit(frame).save("cohort.imputer")
        >>> imputed = bm.load_imputer("cohort.imputer").transform(frame)
    """
    fitted = FittedImputer.load(path)
    imputer = Imputer(get_saved_name(fitted.method), options=asdict(fitted.method) or None)
    imputer.fitted_ = fitted
    imputer.feature_names_in_ = np.array(fitted.columns, object)
    imputer.n_features_in_ = len(fitted.columns)
    return imputer
