"""Compute every variable's scores from the losses of all imputation jobs."""

from blockmiss.formats.files import write_atomically
from blockmiss.studies.simulation.collect import collect_scores
from blockmiss.studies.simulation.scores import write_scores
from blockmiss.synthesis.datasets import load_masked_dataset
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    masked = load_masked_dataset(snakemake.input.twin)
    jobs = zip(snakemake.params.jobs, snakemake.input.losses, strict=True)
    scores, costs = collect_scores(jobs, masked.truth.variables, masked.clusters)
    source = f"synthetic twins of {load_model(snakemake.input.model).source}"
    write_scores(scores, snakemake.output.scores, source)
    with write_atomically(snakemake.output.costs) as temporary_path:
        costs.to_parquet(temporary_path)
