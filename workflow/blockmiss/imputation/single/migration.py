"""Loading a Gaussian imputer that was saved in format version 1."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from blockmiss.data.variable import Variable
from blockmiss.imputation.contract import LearnedArrays, add_prefix, extract_prefixed
from blockmiss.imputation.matrix import Layout
from blockmiss.imputation.single.em import MultivariateNormal, NormalFit
from blockmiss.imputation.single.readout import fit_readout

_SIMULATED_COUNT = 2000  # subjects, the minimum that EM simulates


def migrate_gaussian_version_1(
    stored: LearnedArrays, variables: Sequence[Variable]
) -> LearnedArrays:
    """Keep the `stored` margins and covariance, and simulate the conditional SDs that it omits."""
    groups, rng = stored["groups"], np.random.default_rng(0)
    is_forced = [variable.predictor == "always" for variable in variables]
    learned = {"groups": groups}
    for group in np.unique(groups):
        arrays = extract_prefixed(stored, group)
        layout = Layout(list(compress(variables, (groups == group) | is_forced)))
        normal = MultivariateNormal(-arrays["offsets"][:, None], arrays["covariance"])
        observed_counts = arrays["seen"]
        observed_fractions = observed_counts / (observed_counts.max() + 1)
        uniforms = rng.random((len(layout.variables), _SIMULATED_COUNT))
        is_observed = uniforms[layout.variable_indices] < observed_fractions[:, None]
        noise = rng.standard_normal(is_observed.shape, np.float32)
        residuals = normal.simulate_residuals(noise, is_observed, int(arrays["steps"]))
        readout = fit_readout(
            layout, arrays["knots"], observed_counts, NormalFit(normal, residuals, is_observed)
        )
        unchanged = {name: arrays[name] for name in ("knots", "covariance", "steps")}
        learned |= add_prefix(group, unchanged | readout | {"mean": normal.mean})
    return learned
