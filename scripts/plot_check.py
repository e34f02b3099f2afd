"""Plot the agreement of the errors on real and synthetic datasets."""

from blockmiss.report.figures.agreement import plot_agreement
from blockmiss.report.figures.style import save_figure
from blockmiss.studies.simulation.scores import read_scores
from job import run_job

with run_job(snakemake):
    scores = read_scores(snakemake.input.scores)
    save_figure(plot_agreement(scores), snakemake.output, scores.attrs["source"])
