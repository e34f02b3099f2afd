"""Plot the missingness patterns of one SIIMS study."""

import pandas as pd

from blockmiss.numerics.streams import create_rng
from blockmiss.report.figures.patterns import plot_patterns
from blockmiss.report.figures.style import save_figure
from blockmiss.studies.siims.methods import DATA_SOURCES
from blockmiss.studies.siims.small import draw_sample
from job import run_job

SUBJECT_COUNT = 100_000  # gives each pattern's frequency a standard error below 0.2 points

with run_job(snakemake):
    if snakemake.input:
        frames = {"NHANES, ages 20 to 69": pd.read_parquet(snakemake.input[0]).iloc[:, :6]}
    else:
        rng = create_rng(snakemake.params.seed, "pattern")
        frames = {
            scenario.capitalize(): draw_sample(scenario, SUBJECT_COUNT, rng).observed
            for scenario in snakemake.params.scenarios
        }
    save_figure(plot_patterns(frames), snakemake.output, DATA_SOURCES[snakemake.wildcards.study])
