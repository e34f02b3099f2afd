"""Tabulate one SIIMS study's performance and learner choices."""

import pandas as pd

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.performance import tabulate_performance
from blockmiss.studies.siims.choices import tabulate_choices
from job import run_job

with run_job(snakemake):
    estimates = pd.concat(map(pd.read_parquet, snakemake.input), ignore_index=True)
    write_csv(tabulate_performance(estimates), snakemake.output.performance)
    write_csv(tabulate_choices(estimates), snakemake.output.choices)
