"""Running the chains of a plan until they have given `m` nearly independent imputations."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import Dataset, ImputedValues
from blockmiss.data.events import LogEntry, format_names
from blockmiss.errors import InputError
from blockmiss.imputation.sampler.chain import Chain, start_chain
from blockmiss.imputation.sampler.convergence import bound_autocorrelation, compute_rhat
from blockmiss.imputation.sampler.plan import ImputationPlan, build_plan
from blockmiss.imputation.sampler.settings import SETTINGS
from blockmiss.imputation.sampler.spec import ImputationSpec
from blockmiss.imputation.sampler.substantive_model import SubstantiveModel
from blockmiss.numerics import progress
from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.memory import estimate_megabytes, require_memory
from blockmiss.numerics.threads import get_thread_count, map_in_parallel, use_threads

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SamplerResult:
    """What the chains produced.

    Attributes:
        imputations: The `m` sets of imputed values.
        traces: The rows of `Draws.traces`.
        predictors: For each imputed variable, those that predicted it.
        chain_count: The number of chains.
        iteration_count: The length of each.
        spacing: The iterations between a chain's imputations, or 0 for `m` independent chains.
        variable_rhats: For each iterated variable, the R-hats of its imputed mean and SD.
        estimate_rhats: For each coefficient of the user's model, its R-hat.
        log_entries: Fallbacks, and statistics that had not converged.
    """

    imputations: list[ImputedValues]
    traces: list[dict[str, Any]]
    predictors: dict[str, list[str]]
    chain_count: int
    iteration_count: int
    spacing: int
    variable_rhats: dict[str, Float64Array]
    estimate_rhats: dict[str, float]
    log_entries: list[LogEntry]


@dataclass(frozen=True)
class _History:
    """The recorded part of a chain, which outlives its table."""

    traces: list[dict[str, Any]]
    estimates: list[Float64Array]


def sample_imputations(
    dataset: Dataset,
    constraints: Constraints,
    spec: ImputationSpec,
    model: SubstantiveModel | None = None,
) -> SamplerResult:
    """Build the plan and run its chains. With a `model`, the imputations are compatible with it."""
    stored_copies = 2 * spec.m * float(dataset.missing_rates.sum()) / max(len(dataset.names), 1)
    # Five float32 copies of the table are shared, and a running chain has its values and design.
    copies = 5 + 3 * max(min(spec.m, get_thread_count()), SETTINGS.chain_count) + stored_copies
    require_memory(estimate_megabytes(**dataset.shape, copies=copies, squares=8), "This imputation")
    with use_threads(1 if dataset.values.size < SETTINGS.min_parallel_cell_count else None):
        return run_chains(build_plan(dataset, constraints, spec, model), spec)


def run_chains(plan: ImputationPlan, spec: ImputationSpec) -> SamplerResult:
    """Run `spec.m` chains of `spec.iterations`, or by default a few chains until they converge."""
    if spec.iterations or plan.is_exact or not plan.blocks:
        return _run_independent_chains(plan, spec, spec.iterations or 1)
    return _run_thinned_chains(plan, spec)


def _run_independent_chains(
    plan: ImputationPlan, spec: ImputationSpec, iteration_count: int
) -> SamplerResult:
    with progress.track_task("Imputing", spec.m * iteration_count) as update_progress:
        completed_counts = [0] * spec.m

        def run_chain(number: int) -> tuple[ImputedValues, _History]:
            chain = start_chain(plan, number, spec.seed)
            while chain.iteration < iteration_count:
                chain.run_iteration()
                completed_counts[number - 1] = chain.iteration
                update_progress(sum(completed_counts))
            return chain.complete_imputation(), _History(chain.traces, chain.estimates)

        imputations, histories = zip(*map_in_parallel(run_chain, range(1, spec.m + 1)), strict=True)
    return _collect_result(
        plan, list(imputations), list(histories), iteration_count, iteration_count // 2
    )


def _run_thinned_chains(plan: ImputationPlan, spec: ImputationSpec) -> SamplerResult:
    """Take each chain's imputations a spacing apart. Double the spacing until that is enough.

    A chain's length is a fixed number of spacings, so doubling keeps every other imputation. A
    chain with few imputations puts several spacings between them, as a margin for the error of an
    autocorrelation that is estimated from so short a chain.
    """
    numbers = range(1, min(SETTINGS.chain_count, spec.m) + 1)
    chains = map_in_parallel(lambda number: start_chain(plan, number, spec.seed), numbers)
    histories = [_History(chain.traces, chain.estimates) for chain in chains]
    count_per_chain = -(-spec.m // len(chains))
    length = max(count_per_chain + SETTINGS.min_burn_in, SETTINGS.min_length)
    stride = (length - SETTINGS.min_burn_in + 1) // count_per_chain if count_per_chain > 1 else 1
    # With autocorrelation r, Rubin's rules miss about 4 r / (1 - r) / m of the between variance.
    max_autocorrelation = spec.m / (spec.m + 4 / SETTINGS.max_variance_loss)

    saved: list[dict[int, ImputedValues]] = [{} for _ in chains]
    for spacing in SETTINGS.spacings:
        iteration_count, burn_in = spacing * length, spacing * SETTINGS.min_burn_in
        save_points = range(iteration_count, 0, -stride * spacing)[:count_per_chain][::-1]
        _advance_chains(chains, saved, iteration_count, save_points)
        names, traces = _get_monitored_traces(plan, histories, iteration_count, burn_in)
        is_slow = bound_autocorrelation(traces, spacing) > max_autocorrelation
        is_stuck = is_slow & (compute_rhat(traces) > SETTINGS.max_rhat)
        if not (is_slow if spacing < SETTINGS.max_routine_spacing else is_stuck).any():
            break

    if stuck_names := list(dict.fromkeys(names[is_stuck])):
        raise InputError(
            f"The chains did not mix in {iteration_count} iterations for "
            f"{format_names(stuck_names)}. "
            "Most often variables follow from one another, or are hardly observed.\nDeclare which "
            "is `derived` in the dictionary, exclude one, or set `iterations` to run on regardless."
        )
    reason = f"its chains had not fully mixed after {iteration_count} iterations"
    warnings = [LogEntry(name, reason) for name in dict.fromkeys(names[is_slow])]
    imputations = [by_iteration[point] for point in save_points for by_iteration in saved]
    return _collect_result(
        plan,
        imputations[-spec.m :],
        histories,
        iteration_count,
        burn_in,
        stride * spacing,
        warnings,
    )


def _advance_chains(
    chains: list[Chain],
    saved: list[dict[int, ImputedValues]],
    iteration_count: int,
    save_points: range,
) -> None:
    """Run to `iteration_count`. Leave in `saved` each chain's imputations at `save_points`."""
    log.info("Running %d chains to iteration %d", len(chains), iteration_count)
    with progress.track_task("Imputing", len(chains) * iteration_count) as update_progress:

        def advance_chain(chain: Chain) -> None:
            by_iteration = saved[chain.number - 1]
            for iteration in by_iteration.keys() - set(save_points):
                del by_iteration[iteration]
            # A save point that has already passed was also one at half the spacing.
            while chain.iteration < iteration_count:
                chain.run_iteration()
                if chain.iteration in save_points:
                    by_iteration[chain.iteration] = chain.complete_imputation()
                update_progress(sum(other.iteration for other in chains))

        map_in_parallel(advance_chain, chains)


def _get_variable_traces(
    plan: ImputationPlan, histories: list[_History], iteration_count: int
) -> tuple[list[str], Float64Array]:
    """Return the iterated variables, and shape (variable, mean or SD, chain, iteration)."""
    names = [plan.layout.dataset.names[index] for index in plan.iterated_variables]
    is_iterated = set(names).__contains__
    rows = [
        (r["mean"], r["sd"])
        for history in histories
        for r in history.traces
        if is_iterated(r["variable"])
    ]
    traces = np.reshape(rows, (len(histories), iteration_count, len(names), 2))
    return names, traces.transpose(2, 3, 0, 1)


def _get_monitored_traces(
    plan: ImputationPlan, histories: list[_History], iteration_count: int, burn_in: int
) -> tuple[np.ndarray, Float64Array]:
    """Return the names and traces of the user's estimates, or else of the imputed means and SDs."""
    if plan.monitor:
        traces = np.array([history.estimates for history in histories]).transpose(2, 0, 1)
        return np.array(plan.estimate_names, object), traces[:, :, burn_in:]
    names, traces = _get_variable_traces(plan, histories, iteration_count)
    traces = traces.reshape(2 * len(names), len(histories), iteration_count)
    return np.repeat(np.array(names, object), 2), traces[:, :, burn_in:]


def _collect_result(
    plan: ImputationPlan,
    imputations: list[ImputedValues],
    histories: list[_History],
    iteration_count: int,
    burn_in: int,
    spacing: int = 0,
    warnings: list[LogEntry] | None = None,
) -> SamplerResult:
    variable_names, variable_traces = _get_variable_traces(plan, histories, iteration_count)
    estimate_rhats = {}
    if plan.monitor:
        names, traces = _get_monitored_traces(plan, histories, iteration_count, burn_in)
        estimate_rhats = dict(zip(names, compute_rhat(traces).tolist(), strict=True))
    all_names = np.array(plan.layout.dataset.names, object)
    return SamplerResult(
        imputations=imputations,
        traces=[row for history in histories for row in history.traces],
        predictors={
            all_names[index]: all_names[mask].tolist() for index, mask in plan.predictors.items()
        },
        chain_count=len(histories),
        iteration_count=iteration_count,
        spacing=spacing,
        variable_rhats={
            name: compute_rhat(traces[:, :, burn_in:])
            for name, traces in zip(variable_names, variable_traces, strict=True)
        },
        estimate_rhats=estimate_rhats,
        log_entries=plan.log_entries + (warnings or []),
    )
