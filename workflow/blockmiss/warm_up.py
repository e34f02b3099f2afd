"""Compile the kernels now, so that the first run does not: `python -m blockmiss.warm_up`."""

import numpy as np

import blockmiss as bm
from blockmiss.imputation import SINGLE
from blockmiss.imputation.lookup import build_single_method
from blockmiss.studies.simulation.losses import evaluate_method
from blockmiss.studies.validation.scenarios import (
    simulate_logistic,
    simulate_null_category,
    simulate_skewed,
    simulate_survival,
)
from blockmiss.synthesis.example_cohort import generate_example_cohort


def compile_kernels() -> None:
    """Run the main code paths on small datasets, which populates the compilation cache."""
    frame = generate_example_cohort(300, [20, 6, 6, 6], [3, 3], seed=1)[0].to_pandas()
    synthetic_dataset = bm.fit_model(frame, bm.find_blocks(frame)).generate(generator="paper")
    mask = synthetic_dataset.masks["structured"]
    for method in SINGLE:
        evaluate_method(
            build_single_method(method, {}),
            synthetic_dataset.apply_mask("structured"),
            mask,
            np.zeros_like(mask),
        )
        bm.Imputer(method).fit(frame).transform_with_details(frame)
    for learner in ("siims", "pmm"):
        bm.multiply_impute(frame, learner, m=1, iterations=1, k=3)
    for simulate_sample in (
        simulate_skewed,
        simulate_logistic,
        simulate_survival,
        simulate_null_category,
    ):
        sample = simulate_sample(np.random.default_rng(1))
        bm.regress(sample.observed, sample.formula, sample.family, m=2)


if __name__ == "__main__":
    compile_kernels()
