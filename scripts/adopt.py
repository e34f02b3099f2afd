"""Write a built-in or previously saved model as the run's model."""

from blockmiss.formats.files import write_json
from blockmiss.synthesis.model import load_model
from blockmiss.synthesis.ukb import build_ukb_model, build_wide_core_model
from job import run_job

with run_job(snakemake):
    params = snakemake.params
    build_model = {"ukb": build_ukb_model, "ukb_wide_core": build_wide_core_model}.get(params.model)
    model = build_model() if build_model else load_model(params.model)
    model.save(snakemake.output.model)
    write_json(snakemake.output.shape, model.twin_shape(params.subjects, params.generator))
