"""The constants that control the chains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SamplerSettings:
    # Two are the fewest that can be compared, and each pays for a burn-in.
    chain_count: int = 2
    # Iterations between imputations. Each is tried in turn, until the chains have converged.
    spacings: tuple[int, ...] = (2, 4, 8, 16, 32, 64)
    # From this spacing on, a slow chain is only reported, unless its R-hat is above `max_rhat`.
    max_routine_spacing: int = 16
    # In spacings. What remains of the starting values is the tolerated autocorrelation, cubed.
    min_burn_in: int = 3
    # In spacings. Shorter chains cannot show an autocorrelation.
    min_length: int = 8
    # The fraction of the between-imputation variance that autocorrelation may hide.
    max_variance_loss: float = 0.1
    # Above this R-hat the chains still depend on their start, and their results are not usable.
    max_rhat: float = 3.0
    # Proposals for each subject and block. With 8, a flat likelihood keeps one value in nine.
    candidate_count: int = 8
    # One is picked for each subject. Short steps can follow a tail, or a sharp likelihood.
    step_sizes: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 0.7, 0.7, 0.7, 0.2)
    # Gibbs sweeps of a response's random intercepts between two imputations.
    intercept_sweep_count: int = 5
    # In a smaller table the time goes to Python, which threads only slow.
    min_parallel_cell_count: int = 30_000


SETTINGS = SamplerSettings()
