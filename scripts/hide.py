"""Mask observed cells of the cohort or of a synthetic dataset."""

from blockmiss.formats.files import write_atomically
from blockmiss.numerics.streams import derive_seed
from blockmiss.studies.check.masking import mask_cells
from blockmiss.synthesis.datasets import load_masked_dataset
from job import run_job

with run_job(snakemake):
    source = load_masked_dataset(snakemake.input.table)
    # The seed depends on the rule's name, so that real and synthetic datasets get different masks.
    seed = derive_seed(snakemake.params.seed, snakemake.rule, snakemake.wildcards.number)
    with write_atomically(snakemake.output[0]) as temporary_path:
        mask_cells(source.observed_dataset, source.clusters, seed).save(temporary_path)
