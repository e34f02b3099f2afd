"""Plot the cohort figure that has the rule's name."""

from importlib import import_module

from blockmiss.data.dataset import Dataset
from blockmiss.report.figures.style import save_figure
from blockmiss.synthesis.blocks import Blocks
from job import run_job

with run_job(snakemake):
    cohort = Dataset.load(snakemake.input.cohort)
    blocks = Blocks.load(snakemake.input.blocks)
    module = import_module(f"blockmiss.report.figures.{snakemake.rule}")
    plot_figure = getattr(module, f"plot_{snakemake.rule}")
    figure = plot_figure(cohort, blocks, **snakemake.params.options)
    save_figure(figure, snakemake.output, snakemake.params.source)
