"""A Bayesian generalized linear model of the type that suits the variable."""

from dataclasses import dataclass, replace

import numpy as np

from blockmiss.imputation.conditional_models.categorical import (
    is_multinomial_feasible,
    select_categorical_model,
)
from blockmiss.imputation.conditional_models.counts import select_count_model
from blockmiss.imputation.conditional_models.data import ConditionalData, WarmStart
from blockmiss.imputation.conditional_models.donor_forest import DonorForest
from blockmiss.imputation.conditional_models.logistic import select_logistic_model
from blockmiss.imputation.conditional_models.parametric import ParametricModel
from blockmiss.imputation.conditional_models.two_part import select_numeric_model
from blockmiss.imputation.contract import ConditionalModel, Learner
from blockmiss.numerics.arrays import FloatArray


@dataclass(frozen=True, kw_only=True)
class Glm(Learner):
    """The learner `glm`.

    Attributes:
        curves: Add the nonlinear terms, and the model of the variance, that the data support.
        select: Let the elastic net drop features, as in the talk. That weakens weak relations.
    """

    curves: bool = False
    select: bool = False

    label = "GLM"
    needs_predictors = False

    def select_model(self, data: ConditionalData, rng: np.random.Generator) -> ConditionalModel:
        if data.class_count > 2 and not is_multinomial_feasible(data.class_count, len(data.design)):
            data.record["learner"] = "donor_forest"
            return DonorForest()
        return self.select_parametric_model(data, rng)

    def select_parametric_model(
        self, data: ConditionalData, rng: np.random.Generator
    ) -> ParametricModel:
        support = data.support
        if data.class_count == 2:
            return select_logistic_model(data, self.curves, self.select)
        if not self.select and (count_model := select_count_model(data, self.curves, rng)):
            return count_model
        if data.class_count or any(
            support.low <= level <= support.high for level in support.levels
        ):
            return select_categorical_model(data, self.curves)
        return select_numeric_model(data, self.curves, self.select, rng)

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        data = replace(data, warm_start=WarmStart())  # the last one belongs to another model
        return self.select_model(data, rng).draw(data, rng, count)
