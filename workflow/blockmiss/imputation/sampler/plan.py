"""The plan: every decision that the chains share. All model selection happens here."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import Dataset
from blockmiss.data.events import NO_PREDICTOR, LogEntry
from blockmiss.imputation import lookup
from blockmiss.imputation.conditional_models.data import ConditionalData, WarmStart
from blockmiss.imputation.conditional_models.glm import Glm
from blockmiss.imputation.contract import Learner
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.sampler.layout import SamplerLayout
from blockmiss.imputation.sampler.response_features import ResponseFeatures, fit_response_features
from blockmiss.imputation.sampler.response_model import (
    ResponseInputs,
    ResponseModel,
    select_response_model,
)
from blockmiss.imputation.sampler.schedule import (
    Scheduler,
    Update,
    find_excluded_predictors,
    order_variables,
)
from blockmiss.imputation.sampler.screening import screen_predictors
from blockmiss.imputation.sampler.spec import ImputationSpec
from blockmiss.imputation.sampler.state import ChainState, create_chain_state
from blockmiss.imputation.sampler.steps import Step, build_step_data, sample_step
from blockmiss.imputation.sampler.substantive_model import EstimateMonitor, SubstantiveModel
from blockmiss.numerics.arrays import BoolArray
from blockmiss.numerics.streams import create_rng
from blockmiss.numerics.threads import map_in_parallel


@dataclass(frozen=True)
class ImputationPlan:
    """A chain runs `initial_steps` once, and then all `blocks` in every iteration.

    Each imputation is a copy of the chain's state, completed by `final_steps`.

    Attributes:
        layout: The data.
        predictors: For each imputed variable, the mask of the variables that predict it.
        initial_steps: They give every missing cell a starting value.
        blocks: The steps of each Gibbs block.
        final_steps: They sample the missing responses, on which nothing else depends.
        is_exact: One iteration gives an independent sample, as for a monotone pattern.
        response_features: With a user's model, the predictors of its response.
        response_model: With a user's model and missing covariates, what weights their candidates.
        estimate_names: The coefficients of the user's model.
        monitor: Computes them from a chain's state.
        log_entries: The fallbacks that were needed.
    """

    layout: SamplerLayout
    predictors: dict[int, BoolArray]
    initial_steps: list[Step]
    blocks: list[list[Step]]
    is_exact: bool
    log_entries: list[LogEntry]
    final_steps: list[Step] = field(default_factory=list)
    response_features: ResponseFeatures | None = None
    response_model: ResponseModel | None = None
    estimate_names: list[str] = field(default_factory=list)
    monitor: EstimateMonitor | None = None

    @property
    def iterated_variables(self) -> list[int]:
        """The variables in `blocks`, in the order of sampling."""
        indices = {step.update.variable_index for block in self.blocks for step in block}
        return [index for index in self.predictors if index in indices]


def build_plan(
    dataset: Dataset,
    constraints: Constraints,
    spec: ImputationSpec,
    model: SubstantiveModel | None = None,
) -> ImputationPlan:
    """Schedule the updates, complete a pilot table, and select every model on that table."""
    layout = SamplerLayout(
        dataset, constraints, FeatureMatrix.from_dataset(dataset), tuple(spec.analysis)
    )
    order = order_variables(layout)
    excluded = {index: find_excluded_predictors(layout, index) for index in order}
    predictors, log_entries = screen_predictors(layout.matrix, excluded, spec)
    log_entries += [
        LogEntry(dataset.names[i], NO_PREDICTOR) for i in order if not predictors[i].any()
    ]
    learners = {index: _resolve_learner(layout, index, spec, log_entries) for index in order}

    scheduler, is_response = Scheduler(layout, order, predictors), _mask_responses(layout, model)
    if model and not (is_response.any() or model.family.is_survival):
        model = None  # a covariate's rule needs the response, so both are sampled directly
    # With a model, covariates are sampled without the response among their predictors. Their
    # missingness may depend on it, so a fit to their observed values alone would be biased.
    blocks = scheduler.build_blocks(is_response, fits_imputed=model is not None)
    sequence = scheduler.build_sequence(order) if blocks else []
    is_exact = constraints.clusters is None and _repeats_sequence(blocks, sequence)
    pilot = _Pilot(create_chain_state(layout), spec.seed)
    if is_exact:
        initial_steps, block_steps = [], [[step] for step in pilot.run_sequence(sequence, learners)]
    else:
        initial_learners = {index: learner.initial_learner for index, learner in learners.items()}
        initial_steps = pilot.run_sequence(sequence, initial_learners)
        block_steps = pilot.select_blocks(blocks, learners)

    plan = ImputationPlan(layout, predictors, initial_steps, block_steps, is_exact, log_entries)
    if model is None:
        return plan

    responses = [index for index in order if is_response[index]]
    final_sequence = scheduler.build_sequence(responses, True, model.exposure_names)
    return _add_response_models(plan, model, is_response, final_sequence, learners, pilot)


def _add_response_models(
    plan: ImputationPlan,
    model: SubstantiveModel,
    is_response: BoolArray,
    final_sequence: list[Update],
    learners: dict[int, Learner],
    pilot: _Pilot,
) -> ImputationPlan:
    """Return `plan` with the models that weight the covariates and that sample the responses."""
    layout = plan.layout
    is_excluded = np.array([variable.predictor == "never" for variable in layout.dataset.variables])
    is_predictor = layout.build_mask(model.covariate_names) | ~(is_response | is_excluded)
    is_predictor &= ~layout.build_mask(model.exposure_names)  # their offset is among the terms
    features = fit_response_features(pilot.state, model, is_predictor)
    if plan.blocks:
        inputs = _build_response_inputs(layout, features, is_response)
        names, monitor = model.build_monitor(pilot.state.build_evaluator(), inputs.is_informative)
        response_model = select_response_model(
            pilot.state, inputs, create_rng(pilot.seed, "response")
        )
        plan = replace(plan, response_model=response_model, estimate_names=names, monitor=monitor)
    final_steps = replace(pilot, response_features=features).run_sequence(final_sequence, learners)
    return replace(plan, response_features=features, final_steps=final_steps)


def _resolve_learner(
    layout: SamplerLayout, variable_index: int, spec: ImputationSpec, log_entries: list[LogEntry]
) -> Learner:
    """Return the variable's learner. Append to `log_entries` if it cannot be the requested one."""
    variable = layout.dataset.variables[variable_index]
    learner = spec.learner
    if variable.name in spec.learners:
        learner = lookup.build_learner(spec.learners[variable.name], {})
    if layout.is_censored(variable_index):
        reason = "no observed value lies within its bounds: drawn from a GLM's tail"
    elif variable.kind == "categorical" and not learner.supports_categories:
        reason = f"{learner.label} cannot draw a category: glm was used"
    else:
        return learner
    log_entries.append(LogEntry(variable.name, reason))
    return Glm()


def _mask_responses(layout: SamplerLayout, model: SubstantiveModel | None) -> BoolArray:
    """Mask the variables that only the left of the formula needs, and their dependents."""
    if model is None:
        return layout.build_mask([])
    rule_graph = layout.constraints.logic
    is_response = layout.build_mask(rule_graph.list_with_dependencies(model.response_names))
    is_response &= ~layout.build_mask(rule_graph.list_with_dependencies(model.covariate_names))
    for index in np.flatnonzero(is_response):
        is_response[layout.dependents[index]] = True
    return is_response


def _build_response_inputs(
    layout: SamplerLayout, features: ResponseFeatures, is_response: BoolArray
) -> ResponseInputs:
    """A response is known if its variables are observed, or all that they are derived from."""
    rules = layout.constraints.logic.rules
    variable_indices = [
        i for i in layout.find_indices(features.model.response_names) if is_response[i]
    ]
    is_derived = layout.build_mask(name for name, rule in rules.items() if rule.derivation)
    is_informative = ~layout.is_missing[variable_indices].any(axis=0)
    is_informative |= ~layout.is_missing[is_response & ~is_derived].any(axis=0)
    return ResponseInputs(features, variable_indices, is_informative)


def _repeats_sequence(blocks: list[list[Update]], sequence: list[Update]) -> bool:
    """Return whether iterating `blocks` would sample from the same models as `sequence`."""
    features = {update.variable_index: update.feature_indices for update in sequence}
    return all(
        not update.fits_imputed
        and np.array_equal(update.feature_indices, features[update.variable_index])
        for block in blocks
        for update in block
    )


@dataclass(frozen=True)
class _Pilot:
    """A table on which models are selected. They are selected on the observed values alone."""

    state: ChainState
    seed: int
    response_features: ResponseFeatures | None = None

    def run_sequence(self, updates: list[Update], learners: dict[int, Learner]) -> list[Step]:
        """Select each update's model, and impute the pilot table with it before the next."""
        steps = []
        for update in updates:
            (step,) = self._select_steps([update], learners[update.variable_index])
            rng = self._get_stream("pilot", update)
            values = sample_step(self.state, step, self._build_data(update, rng), rng)
            self.state.set_values(update.variable_index, update.subjects, values[0])
            steps.append(step)
        return steps

    def select_blocks(
        self, blocks: list[list[Update]], learners: dict[int, Learner]
    ) -> list[list[Step]]:
        updates_by_variable: dict[int, list[Update]] = {}
        for block in blocks:
            for update in block:
                updates_by_variable.setdefault(update.variable_index, []).append(update)
        selected = map_in_parallel(
            lambda index: self._select_steps(updates_by_variable[index], learners[index]),
            updates_by_variable,
        )
        steps = {step.update: step for variable_steps in selected for step in variable_steps}
        return [[steps[update] for update in block] for block in blocks]

    def _select_steps(self, updates: list[Update], learner: Learner) -> list[Step]:
        """Select one variable's learner, on its largest update, and then each update's model."""
        largest = max(updates, key=lambda update: len(update.subjects))
        rng = self._get_stream("selection", largest)
        data = self._build_data(largest, rng)
        selected_learner = learner.select_learner(data, rng)
        record: dict[str, Any] = {"learner": lookup.get_method_name(learner)} | data.record
        steps, models = [], {}
        for update in updates:
            if (key := update.feature_indices.tobytes()) not in models:
                update_data = data if update is largest else self._build_data(update, rng)
                models[key] = (
                    selected_learner.select_model(update_data, rng),
                    record | update_data.record,
                )
            steps.append(Step(update, selected_learner, *models[key]))
        return steps

    def _get_stream(self, purpose: str, update: Update) -> np.random.Generator:
        return create_rng(self.seed, purpose, update.variable_index)

    def _build_data(self, update: Update, rng: np.random.Generator) -> ConditionalData:
        fit_subjects = self.state.find_fit_subjects(update.variable_index, includes_imputed=False)
        return build_step_data(
            self.state, update, fit_subjects, self.response_features, rng, WarmStart()
        )
