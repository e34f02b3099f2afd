"""Plot Figure 3, the dendrogram of the variables' missingness patterns."""

from blockmiss.report.figures.dendrogram import plot_dendrogram
from blockmiss.report.figures.style import save_figure
from blockmiss.synthesis.blocks import Blocks
from job import run_job

with run_job(snakemake):
    figure = plot_dendrogram(Blocks.load(snakemake.input.blocks))
    save_figure(figure, snakemake.output, snakemake.params.source)
