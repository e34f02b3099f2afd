"""Plot one figure of the user's regression."""

from blockmiss.formats.spreadsheet import read_csv
from blockmiss.report.figures import regression, style
from job import run_job

PLOTTERS_BY_RULE = {
    "forest": regression.plot_forest,
    "sensitivity": regression.plot_sensitivity,
    "trial_figure": regression.plot_method_comparison,
}

with run_job(snakemake):
    figure = PLOTTERS_BY_RULE[snakemake.rule](read_csv(snakemake.input[0]))
    style.save_figure(figure, snakemake.output, snakemake.params.source)
