"""Estimate the generative model of the cohort."""

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import write_json
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.fitting import fit_generative_model
from job import run_job

with run_job(snakemake):
    params = snakemake.params
    cohort = Dataset.load(snakemake.input.cohort)
    blocks = Blocks.load(snakemake.input.blocks)
    model = fit_generative_model(
        cohort, blocks, params.source, params.seed, params.generator, **params.options
    )
    model.save(snakemake.output.model)
    write_json(snakemake.output.shape, model.twin_shape(params.subjects, params.generator))
