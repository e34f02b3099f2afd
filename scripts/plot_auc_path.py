"""Plot the cross-validated AUC against the penalty λ."""

from blockmiss.report.figures.auc_path import plot_auc_path
from blockmiss.report.figures.style import save_figure
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    model = load_model(snakemake.input.model)
    save_figure(plot_auc_path(model), snakemake.output, model.source)
