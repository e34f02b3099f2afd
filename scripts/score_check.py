"""Compute every variable's scores in the real-data check."""

import pandas as pd

from blockmiss.studies.simulation.collect import collect_scores
from blockmiss.studies.simulation.scores import write_scores
from blockmiss.synthesis.datasets import load_masked_dataset
from job import run_job

with run_job(snakemake):
    jobs = list(zip(snakemake.params.jobs, snakemake.input.losses, strict=True))
    score_tables = []
    for dataset_name in ("real", "twin"):
        masked = load_masked_dataset(snakemake.input[dataset_name])
        dataset_jobs = [(keys, path) for keys, path in jobs if keys["table"] == dataset_name]
        scores, _ = collect_scores(dataset_jobs, masked.truth.variables, masked.clusters)
        score_tables.append(scores.query("cells == 'all'"))
    source = f"{snakemake.params.source}, and its twins"
    write_scores(pd.concat(score_tables), snakemake.output[0], source)
