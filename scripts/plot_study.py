"""Plot one figure of one SIIMS study."""

from blockmiss.formats.spreadsheet import read_csv
from blockmiss.report.figures.inference import plot_inference
from blockmiss.report.figures.style import save_figure
from blockmiss.studies.siims.methods import DATA_SOURCES, METHODS
from job import run_job

with run_job(snakemake):
    study = snakemake.wildcards.study
    figure_name = snakemake.wildcards.figure
    path = snakemake.input.choices if figure_name == "choices" else snakemake.input.performance
    method_labels = {method: label for method, (label, _) in METHODS[study].items()}
    figure = plot_inference(figure_name, read_csv(path), method_labels)
    save_figure(figure, snakemake.output, DATA_SOURCES[study])
