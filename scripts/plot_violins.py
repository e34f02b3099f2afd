"""Plot Figure 7, the distribution of the variables' scores under each method."""

from blockmiss.report.figures.style import save_figure
from blockmiss.report.figures.violins import plot_violins
from blockmiss.studies.simulation.scores import read_scores
from job import run_job

with run_job(snakemake):
    scores = read_scores(snakemake.input.scores, cells="all")
    if snakemake.params.only:
        scores = scores[
            scores["method"].isin(snakemake.params.only) & (scores["mechanism"] != "mnar")
        ]
    save_figure(plot_violins(scores), snakemake.output, scores.attrs["source"])
