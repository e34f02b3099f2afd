"""Plot imputation accuracy against CPU time."""

from blockmiss.formats.spreadsheet import read_csv
from blockmiss.report.figures.cost import plot_cost
from blockmiss.report.figures.style import save_figure
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    source = f"synthetic twins of {load_model(snakemake.input.model).source}"
    save_figure(plot_cost(read_csv(snakemake.input.summary)), snakemake.output, source)
