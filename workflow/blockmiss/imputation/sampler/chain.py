"""One Markov chain over the missing cells."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blockmiss.data.dataset import ImputedValues
from blockmiss.imputation.conditional_models.data import ConditionalData, LocalProposal, WarmStart
from blockmiss.imputation.sampler.plan import ImputationPlan
from blockmiss.imputation.sampler.response_model import ResponseLikelihood
from blockmiss.imputation.sampler.settings import SETTINGS
from blockmiss.imputation.sampler.state import ChainState, create_chain_state
from blockmiss.imputation.sampler.steps import Step, build_step_data, sample_step
from blockmiss.numerics.arrays import Float64Array, FloatArray, IntArray
from blockmiss.numerics.streams import create_rng


@dataclass
class Chain:
    """A chain, with its own random stream.

    Attributes:
        plan: What all chains share.
        number: From 1.
        state: Its current table.
        rng: Its random stream.
        iteration: The number of completed iterations.
        traces: A row of `Draws.traces` for each variable and iteration.
        estimates: The user's coefficients after each iteration.
        warm_start: Has a child for each step, and one for the response model.
        parameter_seeds: Each variable's seed for its parameters in this iteration.
        records: Each variable's latest learner and scores.
    """

    plan: ImputationPlan
    number: int
    state: ChainState
    rng: np.random.Generator
    iteration: int = 0
    traces: list[dict[str, Any]] = field(default_factory=list)
    estimates: list[Float64Array] = field(default_factory=list)
    warm_start: WarmStart = field(default_factory=WarmStart)
    parameter_seeds: dict[int, int] = field(default_factory=dict)
    records: dict[int, dict[str, Any]] = field(default_factory=dict)

    def run_iteration(self) -> None:
        """Sample every missing cell once, except those of the responses."""
        plan = self.plan
        if plan.response_model:
            self.parameter_seeds.clear()
            warm_start = self.warm_start.get_child("response")
            likelihood = plan.response_model.sample_likelihood(self.state, warm_start, self.rng)
            for block in plan.blocks:
                self._run_weighted_block(block, likelihood)
        else:
            self.run_steps(self.state, [step for block in plan.blocks for step in block])
        self.iteration += 1
        self._record_traces(self.state, plan.iterated_variables)
        if plan.monitor:
            self.estimates.append(plan.monitor(self.state.build_evaluator()))

    def complete_imputation(self) -> ImputedValues:
        """Return the current imputed values, with newly sampled responses."""
        plan = self.plan
        if not plan.final_steps:
            return self.state.get_imputed_values()
        state = self.state.copy_arrays()
        has_intercepts = plan.layout.constraints.clusters is not None
        for _ in range(SETTINGS.intercept_sweep_count if has_intercepts else 1):
            self.run_steps(state, plan.final_steps)
        self._replace_invalid_responses(state)
        self._record_traces(state, [step.update.variable_index for step in plan.final_steps])
        return state.get_imputed_values()

    def run_steps(self, state: ChainState, steps: list[Step]) -> None:
        """Sample each of `steps` in turn, directly from its conditional model."""
        # Within one call, a variable's steps share a seed, and so share its sampled parameters.
        self.parameter_seeds.clear()
        for step in steps:
            update = step.update
            fit_subjects = state.find_fit_subjects(update.variable_index, update.fits_imputed)
            values = self._sample_step(state, step, self._build_data(state, step, fit_subjects))
            state.set_values(update.variable_index, update.subjects, values[0])

    def _run_weighted_block(self, block: list[Step], likelihood: ResponseLikelihood) -> None:
        """Sample p(block | other covariates) × p(response | covariates) (Bartlett et al., 2015).

        The steps propose candidates without the response. Each subject then takes one candidate, or
        keeps its current values, with probabilities proportional to the response's likelihood. That
        is valid for short steps too, because the current values and the candidates are exchangeable
        under the steps' models.
        """
        state, layout, subjects = self.state, self.plan.layout, block[0].update.subjects
        is_cluster_constant = layout.is_cluster_constant(block[0].update.variable_index)
        step_sizes = self.rng.choice(SETTINGS.step_sizes, len(subjects))
        step_sizes[is_cluster_constant | (likelihood.fit_indices[subjects] < 0)] = 1

        # Row 0 of each array is the current value.
        candidates: dict[int, Float64Array] = {}
        candidate_features: dict[int, Float64Array] = {}
        for step in block:
            index = step.update.variable_index
            proposals = self._propose_candidates(step, step_sizes, candidate_features)
            candidates[index] = np.vstack([state.values[index, subjects], proposals])
            for changed in (index, *layout.dependents[index]):
                features = state.compute_features(changed, subjects, candidates)
                candidate_features.update(
                    enumerate(features, layout.matrix.get_feature_slice(changed).start)
                )

        log_weights = likelihood.compute_log_likelihoods(
            state, subjects, candidates, candidate_features
        )
        if is_cluster_constant:  # a cluster takes one candidate, by the likelihood of all its rows
            leaders = state.find_cluster_leaders(subjects)
            totals = np.array([np.bincount(leaders, row, len(subjects)) for row in log_weights])
            choices = _sample_rows(totals, self.rng)[leaders]
        else:
            choices = _sample_rows(log_weights, self.rng)
        for index, values in candidates.items():
            state.set_values(index, subjects, values[choices, np.arange(len(subjects))])

    def _propose_candidates(
        self, step: Step, step_sizes: Float64Array, candidate_features: dict[int, Float64Array]
    ) -> FloatArray:
        """Return shape (candidate_count, subject_count), each given its `candidate_features`."""
        update = step.update
        fit_subjects = self.state.find_fit_subjects(update.variable_index, update.fits_imputed)
        data = self._build_data(self.state, step, fit_subjects)
        design = np.tile(data.imputation_design, SETTINGS.candidate_count)
        for row, feature_index in enumerate(update.feature_indices.tolist()):
            if (
                features := candidate_features.get(feature_index)
            ) is not None and features.ndim > 1:
                design[row] = features[1:].ravel()
        fit_indices = np.full(self.state.values.shape[1], -1)
        fit_indices[fit_subjects] = np.arange(len(fit_subjects))
        proposal = LocalProposal(fit_indices[update.subjects], step_sizes)
        return self._sample_step(
            self.state, step, replace(data, imputation_design=design, proposal=proposal)
        )

    def _build_data(self, state: ChainState, step: Step, fit_subjects: IntArray) -> ConditionalData:
        index = step.update.variable_index
        if index not in self.parameter_seeds:
            self.parameter_seeds[index] = int(self.rng.integers(2**62))
        parameter_rng = np.random.default_rng(self.parameter_seeds[index])
        warm_start = self.warm_start.get_child(step)
        return build_step_data(
            state, step.update, fit_subjects, self.plan.response_features, parameter_rng, warm_start
        )

    def _sample_step(self, state: ChainState, step: Step, data: ConditionalData) -> FloatArray:
        values = sample_step(state, step, data, self.rng)
        self.records[step.update.variable_index] = {**step.record, **data.record}
        return values

    def _replace_invalid_responses(self, state: ChainState) -> None:
        """Give a donor's values to a subject whose response is not finite, as log(0) is."""
        assert self.plan.response_features
        layout, model = self.plan.layout, self.plan.response_features.model
        is_valid = np.isfinite(sum(model.compute_response(state.build_evaluator())))
        for step in self.plan.final_steps:
            index, subjects = step.update.variable_index, step.update.subjects
            invalid, donors = subjects[~is_valid[subjects]], is_valid & layout.is_observed[index]
            if len(invalid) and donors.any() and not layout.is_censored(index):
                state.set_values(
                    index, invalid, self.rng.choice(state.values[index, donors], len(invalid))
                )

    def _record_traces(self, state: ChainState, variable_indices: list[int]) -> None:
        layout = self.plan.layout
        for index in variable_indices:
            values = state.values[index].compress(layout.is_missing[index])
            row = {"variable": layout.dataset.names[index], "chain": self.number}
            row |= {"iteration": self.iteration, "mean": values.mean(), "sd": values.std()}
            self.traces.append(row | self.records[index])


def start_chain(plan: ImputationPlan, number: int, seed: int) -> Chain:
    """Return chain `number`, with starting values in its missing cells."""
    chain = Chain(plan, number, create_chain_state(plan.layout), create_rng(seed, "chain", number))
    chain.run_steps(chain.state, plan.initial_steps)
    return chain


def _sample_rows(log_weights: Float64Array, rng: np.random.Generator) -> IntArray:
    """Return one row for each column, with probabilities proportional to exp(`log_weights`)."""
    cumulative_weights = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    points = rng.random(log_weights.shape[1]) * cumulative_weights[-1]
    return (cumulative_weights[:-1] < points).sum(axis=0)
