"""What a method is: a frozen dataclass of options, with a label and a cost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.memory import estimate_megabytes
from blockmiss.options import Options

if TYPE_CHECKING:
    from blockmiss.imputation.conditional_models.data import ConditionalData
    from blockmiss.imputation.matrix import FeatureMatrix

LearnedArrays = dict[str, Any]  # arrays, which are all that a saved imputer holds of a method


@dataclass(frozen=True, kw_only=True)
class Method(Options, ABC):
    """Its peak memory is `copies` of the table, plus `squares` variable-by-variable arrays."""

    label: ClassVar[str]
    copies: ClassVar[float] = 6
    squares: ClassVar[float] = 12

    @classmethod
    def estimate_megabytes(cls, subjects: int, variables: int) -> int:
        return estimate_megabytes(subjects, variables, copies=cls.copies, squares=cls.squares)

    @staticmethod
    def describe_setting(setting: Mapping[str, str]) -> str:
        """Format a `setting` of the options, for a figure's label."""
        return ",".join(f"{name}={value}" for name, value in setting.items())


class SingleMethod(Method):
    """It imputes each cell once. Its caller then projects the values to the support."""

    @abstractmethod
    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        """Return the arrays needed to impute any subject. `matrix` may be overwritten."""

    @abstractmethod
    def apply(self, learned: LearnedArrays, matrix: FeatureMatrix) -> None:
        """Impute `matrix.values` in place, each subject independently of the others."""

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        """Learn from `matrix` and impute it. A method may override this with a faster path."""
        self.apply(self.learn(matrix.copy(), seed), matrix)


def add_prefix(name: object, learned: LearnedArrays) -> LearnedArrays:
    """Return the `learned` arrays of one component, with `name` as the prefix of each key."""
    return {f"{name}.{key}": array for key, array in learned.items()}


def extract_prefixed(learned: LearnedArrays, name: object) -> LearnedArrays:
    """Return the arrays of the component `name`, without their prefix."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): learned[key] for key in learned if key.startswith(prefix)}


class ConditionalModel(ABC):
    """A model of one variable given others, with all its structural choices made."""

    @abstractmethod
    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        """Sample the predictive distribution. The result has shape (count, imputed_count)."""


class Learner(Method, ConditionalModel):
    """A method of multiple imputation. The sampler chains its draws.

    Attributes:
        supports_categories: It can impute a variable with more than two unordered levels.
        needs_predictors: Without any, the sampler resamples the observed values in its place.
        draws_donors: It returns only values that were observed.
    """

    supports_categories: ClassVar[bool] = True
    needs_predictors: ClassVar[bool] = True
    draws_donors: ClassVar[bool] = False

    def select_learner(self, data: ConditionalData, rng: np.random.Generator) -> Learner:
        """Return the learner for this variable. The plan calls it once for each variable."""
        return self

    def select_model(self, data: ConditionalData, rng: np.random.Generator) -> ConditionalModel:
        """Return the model for these predictors, which all chains and iterations then use."""
        return self

    @property
    def initial_learner(self) -> Learner:
        """The learner for the values that start a chain, which are all replaced."""
        return self
