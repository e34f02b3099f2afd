"""Score each method of the method comparison."""

import pandas as pd

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.method_comparison.ranking import score_methods
from job import run_job

with run_job(snakemake):
    estimates = pd.concat(map(pd.read_parquet, snakemake.input), ignore_index=True)
    write_csv(score_methods(estimates), snakemake.output[0])
