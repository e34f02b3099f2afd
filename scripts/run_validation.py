"""Run a batch of one validation scenario's replicates."""

from blockmiss.formats.files import write_atomically
from blockmiss.studies.validation.nhanes import load_scenario
from blockmiss.studies.validation.study import SCENARIOS, run_validation_study
from job import run_job

with run_job(snakemake):
    wildcards, params = snakemake.wildcards, snakemake.params
    scenario = wildcards.trap
    generate_sample = load_scenario(params.files) if scenario == "nhanes" else SCENARIOS[scenario]
    replicates = range(int(wildcards.first), int(wildcards.last) + 1)
    estimates = run_validation_study(scenario, generate_sample, replicates, params.m, params.seed)
    with write_atomically(snakemake.output[0]) as temporary_path:
        estimates.to_parquet(temporary_path)
