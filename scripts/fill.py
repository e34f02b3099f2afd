"""Impute the cohort, or one range of its rows."""

from blockmiss.commands.file_imputation import OutputPaths, impute_file
from job import run_job

with run_job(snakemake):
    params = snakemake.params
    impute_file(
        params.cohort["reading"],
        params.method,
        params.options,
        params.seed,
        OutputPaths(**snakemake.output),
        imputer_path=snakemake.input.get("using"),
        part=(int(snakemake.wildcards.get("part", 0)), params.get("parts", 1)),
    )
