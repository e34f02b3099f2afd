"""Run a batch of the method comparison's replicates."""

from blockmiss.formats.files import write_atomically
from blockmiss.studies.method_comparison.storage import load_population
from blockmiss.studies.method_comparison.study import run_method_comparison
from job import run_job

with run_job(snakemake):
    wildcards, params = snakemake.wildcards, snakemake.params
    population = load_population(snakemake.input[0])
    replicates = range(int(wildcards.first), int(wildcards.last) + 1)
    estimates = run_method_comparison(
        population, replicates, m=params.m, seed=params.seed, imputers=params.imputers
    )
    with write_atomically(snakemake.output[0]) as temporary_path:
        estimates.to_parquet(temporary_path)
