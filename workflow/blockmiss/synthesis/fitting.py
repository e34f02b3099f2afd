"""Fitting a `Model` to a cohort and its variable clusters."""

from typing import Any

from blockmiss.data.dataset import Dataset
from blockmiss.errors import InputError
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.estimation import EstimationOptions, estimate_paper_parameters
from blockmiss.synthesis.model import Model


def fit_generative_model(
    dataset: Dataset,
    blocks: Blocks,
    source: str,
    seed: int,
    generator: str = "auto",
    **options: Any,
) -> Model:
    """Estimate the paper's parameters and, unless `generator` is "paper", the copula's.

    `source` describes the cohort in the model file. `options` are fields of `EstimationOptions`.
    """
    if blocks.names != dataset.names:
        unmatched_names = sorted(set(blocks.names) ^ set(dataset.names))
        difference = f"only one has {unmatched_names[0]!r}" if unmatched_names else "in their order"
        raise InputError(
            f"The variables of blocks and of the table differ ({difference}). Call find_blocks "
            "on this table."
        )
    settings = EstimationOptions(**options)
    if dataset.subject_count < 2 * settings.min_subjects:
        raise InputError(
            f"{dataset.subject_count} subjects are too few for a model: estimation.min_subjects="
            f"{settings.min_subjects} requires at least {2 * settings.min_subjects}."
        )
    paper_parameters = estimate_paper_parameters(dataset, blocks.assignment, settings, seed)
    if generator == "paper":
        return Model(source, dataset.subject_count, paper_parameters)

    from blockmiss.synthesis.copula.estimation import estimate_copula_parameters

    copula_parameters = estimate_copula_parameters(
        dataset,
        blocks.assignment,
        paper_parameters.core,
        min_subjects=settings.min_subjects,
        max_variables=settings.max_variables,
    )
    return Model(source, dataset.subject_count, paper_parameters, copula_parameters)
