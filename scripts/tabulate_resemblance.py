"""Compare the statistics of a synthetic dataset with those of its cohort."""

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.check.resemblance import compare_datasets
from blockmiss.synthesis.datasets import load_masked_dataset
from job import run_job

with run_job(snakemake):
    real = load_masked_dataset(snakemake.input.real)
    synthetic = load_masked_dataset(snakemake.input.twin)
    write_csv(compare_datasets(real, synthetic), snakemake.output[0])
