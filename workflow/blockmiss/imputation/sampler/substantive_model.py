"""What the sampler needs to know of the user's regression. `analysis/` supplies it."""

from collections.abc import Callable
from typing import Protocol

from blockmiss.data.expressions import Lookup
from blockmiss.families.base import Family
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray

# From one chain's current values to the model's estimates, or to statistics that move with them.
type EstimateMonitor = Callable[[Lookup], Float64Array]


class SubstantiveModel(Protocol):
    @property
    def family(self) -> Family: ...

    @property
    def response_names(self) -> list[str]:
        """The variables on the left of the formula."""

    @property
    def covariate_names(self) -> list[str]:
        """The variables on its right."""

    @property
    def exposure_names(self) -> list[str]:
        """The variables on its right that only an offset uses."""

    def compute_terms(self, lookup: Lookup, subjects: IntArray | slice) -> list[Float64Array]:
        """Return the columns that an imputation model must contain, for these `subjects`."""

    def compute_response(self, lookup: Lookup) -> list[Float64Array]:
        """Return the parts of the response."""

    def build_monitor(
        self, lookup: Lookup, subject_mask: BoolArray
    ) -> tuple[list[str], EstimateMonitor | None]:
        """Return the coefficients' names, and their monitor on the subjects in `subject_mask`."""
