"""Rank the methods by their scores."""

import pandas as pd

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.simulation.scores import read_scores
from blockmiss.studies.simulation.summary import summarize_scores
from job import run_job

with run_job(snakemake):
    scores = read_scores(snakemake.input.scores)
    costs = pd.read_parquet(snakemake.input.costs)
    write_csv(summarize_scores(scores, costs), snakemake.output[0])
