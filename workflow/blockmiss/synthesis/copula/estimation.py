"""Estimation of the copula generator's parameters from a cohort and its variable clusters."""

import logging

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.numerics.arrays import IntArray
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.synthesis.copula.copula import Copula, fit_copula
from blockmiss.synthesis.copula.coverage import select_modelled_variables
from blockmiss.synthesis.copula.missingness import fit_missingness_trees, fit_participation_models
from blockmiss.synthesis.copula.parameters import CopulaParameters, map_latent_to_variables
from blockmiss.synthesis.copula.rules import drop_derived_otherwise_cells, drop_otherwise_cells
from blockmiss.synthesis.copula.sums import find_sums
from blockmiss.synthesis.participation import compute_block_masks

logger = logging.getLogger(__name__)

# Predictors of missingness besides the core: enough for demographics such as age and sex.
_MAX_EXTRA_PREDICTORS = 10
# Such a predictor must be nearly complete, because its missing values are imputed by the mean.
_MIN_OBSERVED_FRACTION = 0.98


def estimate_copula_parameters(
    cohort: Dataset,
    labels: IntArray,
    core_names: list[str],
    *,
    min_subjects: int,
    max_variables: int,
) -> CopulaParameters:
    """Estimate the copula and the missingness models. `labels` has each variable's cluster."""
    cohort = drop_otherwise_cells(cohort)
    variable_indices, exclusion_reasons = select_modelled_variables(
        cohort, min_subjects, max_variables, core_names
    )
    dataset = cohort.select_variables(variable_indices)
    logger.info("Estimating margins and latent correlations of %d variables", len(variable_indices))
    copula = fit_copula(drop_derived_otherwise_cells(dataset, min_subjects), min_subjects)

    logger.info("Estimating the missingness models")
    predictor_indices = _select_missingness_predictors(copula, core_names)
    predictors = copula.normal_scores[predictor_indices]
    blocks = {
        label: in_block
        for label, in_block in enumerate(
            unpack_bits(compute_block_masks(cohort, labels), cohort.subject_count)
        )
        if min_subjects <= in_block.sum() <= cohort.subject_count - min_subjects
        and label in labels[variable_indices]
    }
    return CopulaParameters(
        variables=copula.variables,
        clusters=labels[variable_indices].tolist(),
        margins=copula.margins,
        drivers=predictor_indices.tolist(),
        participation=fit_participation_models(blocks, predictors),
        rules=fit_missingness_trees(dataset, predictors, list(blocks.values()), min_subjects),
        left_out=exclusion_reasons,
        projection=copula.projection,
        correlation=copula.correlation,
        sums=find_sums(copula),
    )


def _select_missingness_predictors(copula: Copula, core_names: list[str]) -> IntArray:
    """Return the latent indices of the core variables and of the most complete variables."""
    is_core = np.isin([variable.name for variable in copula.variables], core_names)
    core_indices = np.flatnonzero(is_core[map_latent_to_variables(copula.variables)])
    observed_fractions = count_bits(copula.observed) / copula.normal_scores.shape[1]
    candidates = np.argsort(-observed_fractions, kind="stable")[:_MAX_EXTRA_PREDICTORS]
    extra_indices = candidates[observed_fractions[candidates] >= _MIN_OBSERVED_FRACTION]
    return np.union1d(core_indices, extra_indices)
