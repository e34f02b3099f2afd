"""Tabulate and plot the validation study's performance."""

import pandas as pd

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.report.figures.style import save_figure
from blockmiss.report.figures.validation import plot_validation
from blockmiss.studies.performance import tabulate_performance
from job import run_job

with run_job(snakemake):
    estimates = pd.concat(map(pd.read_parquet, snakemake.input), ignore_index=True)
    performance = tabulate_performance(estimates)
    write_csv(performance, snakemake.output.table)
    has_nhanes = "nhanes" in set(performance["scenario"])
    data_source = "simulated, and NHANES (CDC)" if has_nhanes else "simulated"
    save_figure(plot_validation(performance), snakemake.output.figure, data_source)
