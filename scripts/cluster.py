"""Cluster the variables by their missingness patterns."""

from blockmiss.data.dataset import Dataset
from blockmiss.synthesis.clustering import cluster_variables
from job import run_job

with run_job(snakemake):
    cohort = Dataset.load(snakemake.input.cohort)
    blocks = cluster_variables(cohort, snakemake.params.clusters, refine=snakemake.params.refine)
    blocks.save(snakemake.output[0])
