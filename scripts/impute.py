"""Impute one masked dataset under each mechanism, and save the losses."""

from blockmiss.imputation.lookup import build_single_method
from blockmiss.numerics.streams import derive_seed
from blockmiss.studies.simulation.losses import evaluate_method, save_losses
from blockmiss.studies.simulation.shared_pairs import load_pairs
from blockmiss.synthesis.datasets import load_masked_dataset
from job import run_job

with run_job(snakemake):
    masked = load_masked_dataset(snakemake.input.twin)
    seed = derive_seed(snakemake.params.seed, "impute", snakemake.wildcards.replicate)
    imputer = snakemake.params.imputer
    method = build_single_method(imputer["method"], imputer["options"])
    losses_by_mechanism = {
        mechanism: evaluate_method(
            method,
            masked.apply_mask(mechanism),
            evaluation_mask,
            masked.blocks[mechanism],
            seed,
            load_pairs(snakemake.input.pairs, mechanism),
        )
        for mechanism, evaluation_mask in masked.masks.items()
    }
    save_losses(snakemake.output[0], losses_by_mechanism)
