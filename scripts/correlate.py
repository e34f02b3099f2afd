"""Compute one dataset's pairwise statistics under each missingness mechanism."""

from blockmiss.studies.simulation.shared_pairs import save_pairs
from blockmiss.synthesis.datasets import load_masked_dataset
from job import run_job

with run_job(snakemake):
    masked_dataset = load_masked_dataset(snakemake.input.twin)
    datasets = {
        mechanism: masked_dataset.apply_mask(mechanism) for mechanism in masked_dataset.masks
    }
    save_pairs(snakemake.output[0], datasets)
