"""Download one NHANES file."""

from blockmiss.studies.siims.cdc import download_file
from job import run_job

with run_job(snakemake):
    download_file(snakemake.params.url.format(**snakemake.wildcards), snakemake.output[0])
