"""Build the NHANES study's table of adults."""

from blockmiss.formats.files import write_atomically
from blockmiss.studies.siims.nhanes import prepare_adults
from job import run_job

with run_job(snakemake):
    params = snakemake.params
    adults = prepare_adults(params.files, params.aliases, params.auxiliaries)
    with write_atomically(snakemake.output[0]) as temporary_path:
        adults.to_parquet(temporary_path)
