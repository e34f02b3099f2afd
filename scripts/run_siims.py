"""Run one method on a batch of one study's replicates."""

import pandas as pd

from blockmiss.formats.files import write_atomically
from blockmiss.studies.siims.study import run_siims_study
from job import run_job

with run_job(snakemake):
    wildcards, params = snakemake.wildcards, snakemake.params
    estimates = run_siims_study(
        wildcards.scenario,
        int(wildcards.subjects),
        wildcards.method,
        range(int(wildcards.first), int(wildcards.last) + 1),
        adults=pd.read_parquet(snakemake.input[0]) if snakemake.input else None,
        seed=params.seed,
        m=params.m,
        iterations=params.iterations,
    )
    with write_atomically(snakemake.output[0]) as temporary_path:
        estimates.to_parquet(temporary_path)
