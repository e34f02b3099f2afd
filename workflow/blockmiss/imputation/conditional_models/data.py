"""One variable's regression problem, as the sampler passes it to a conditional model.

A design has shape (feature_count, subject_count). Its rows are roughly standardized.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray, IntArray
from blockmiss.numerics.trees import BinArray, assign_bins, compute_bin_edges


@dataclass(frozen=True)
class Support:
    """The values that a variable may take: class codes, ordered `levels`, or numbers."""

    class_count: int = 0
    levels: tuple[float, ...] = ()
    low: float = -np.inf
    high: float = np.inf
    is_integer: bool = False

    @property
    def unrounded_bounds(self) -> tuple[float, float]:
        """The bounds of a sampled number before it is rounded."""
        if self.is_integer:
            return np.ceil(self.low) - 0.5, np.floor(self.high) + 0.5
        return self.low, self.high


@dataclass(frozen=True)
class LocalProposal:
    """A request for candidates near the current values. A model may ignore it.

    The imputed subjects are then these subjects, repeated once for each candidate.

    Attributes:
        fit_indices: Each subject's index among the fitted subjects, or -1.
        step_sizes: 1 requests an independent sample, and less a shorter step.
    """

    fit_indices: IntArray
    step_sizes: Float64Array


@dataclass
class WarmStart:
    """What one chain keeps of a model between iterations. A model uses the fields it needs.

    Attributes:
        coefficients: The last posterior mode.
        mixture: The state of the residual mixture.
        variance_ratio: The random intercepts' variance, over the residual variance.
        children: The warm starts of the model's components.
    """

    coefficients: Float64Array | None = None
    mixture: Float64Array | None = None
    variance_ratio: float | None = None
    children: dict[Hashable, WarmStart] = field(default_factory=dict)

    def get_child(self, key: Hashable) -> WarmStart:
        return self.children.setdefault(key, WarmStart())


@dataclass
class ConditionalData:
    """The subjects to fit, and those to impute.

    Attributes:
        design: The features of the subjects to fit.
        target: Their values, or their class codes.
        imputation_design: The features of the subjects to impute.
        support: The values that the variable may take.
        is_forced: The features that no selection may drop.
        parameter_rng: For sampling parameters. A variable's steps within one iteration get the same
            stream, so that their parameter errors do not average out.
        get_bin_edges: Returns the precomputed bin edges of the leading features.
        proposal: A request for local candidates.
        is_response: The variable is the response of the user's model. Its coefficients are then
            the estimates, and get a much wider prior.
        prefers_counts: The user's model has a log link.
        warm_start: It persists from one iteration to the next.
        record: Collects decisions for `Draws.choices`.
    """

    design: Float32Array
    target: Float64Array
    imputation_design: Float32Array
    support: Support
    is_forced: BoolArray
    parameter_rng: np.random.Generator
    get_bin_edges: Callable[[], Float32Array] | None = None
    proposal: LocalProposal | None = None
    is_response: bool = False
    prefers_counts: bool = False
    warm_start: WarmStart = field(default_factory=WarmStart)
    record: dict[str, object] = field(default_factory=dict)

    @property
    def fit_count(self) -> int:
        return len(self.target)

    @property
    def class_count(self) -> int:
        return self.support.class_count

    @cached_property
    def center_and_scale(self) -> tuple[float, float]:
        """Those of `standardized_target`."""
        return (0.0, 1.0) if self.class_count else compute_center_and_scale(self.target)

    @cached_property
    def standardized_target(self) -> Float32Array:
        """The target as z-scores, or as class codes."""
        center, scale = self.center_and_scale
        return ((self.target - center) / scale).astype(np.float32)

    @cached_property
    def bins(self) -> BinArray:
        """The fitted and then the imputed subjects' features as quantile bins, for trees."""
        design = np.hstack([self.design, self.imputation_design])
        known_edges = list(self.get_bin_edges()) if self.get_bin_edges else []
        edges = np.array(
            [*known_edges, *map(compute_bin_edges, design[len(known_edges) :])], np.float32
        )
        return assign_bins(design, edges)

    def append_features(self, features: FloatArray) -> ConditionalData:
        """Return it with forced `features`, given for the fitted and then the imputed subjects."""
        fitted, imputed = features[:, : self.fit_count], features[:, self.fit_count :]
        return replace(
            self,
            design=np.vstack([self.design, fitted], dtype=np.float32),
            imputation_design=np.vstack([self.imputation_design, imputed], dtype=np.float32),
            is_forced=np.append(self.is_forced, np.ones(len(features), bool)),
        )

    def select_subjects(self, indices: IntArray) -> ConditionalData:
        """Return it with only the fitted subjects `indices`, and with no proposal."""
        design = self.design.take(indices, axis=1)
        return replace(self, design=design, target=self.target[indices], proposal=None)

    def sample_normal(
        self, mean: FloatArray, sd: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Sample values, truncated to the support. `mean` and `sd` are in z-scores."""
        center, scale = self.center_and_scale
        mean = center + scale * mean.astype(float)
        sd = scale * np.maximum(sd.astype(float), 1e-9)
        low, high = ((bound - mean) / sd for bound in self.support.unrounded_bounds)
        sign = np.where(high > -low, -1, 1)  # reflect to the lower tail, where ndtr is accurate
        start, stop = ndtr(sign * low), ndtr(sign * high)
        probabilities = (start + (stop - start) * rng.random(mean.shape)).clip(1e-300, 1 - 1e-16)
        return (mean + sd * sign * ndtri(probabilities)).clip(*self.support.unrounded_bounds)


def compute_center_and_scale(values: Float64Array) -> tuple[float, float]:
    """Return the mean, and the standard deviation or 1 if that is 0."""
    center = values.sum() / len(values)
    deviations = values - center
    return center, float(np.sqrt(deviations @ deviations / len(values))) or 1.0
