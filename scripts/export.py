"""Write one synthetic dataset, complete and under each mask, with labels and a dictionary."""

from pathlib import Path

from blockmiss.formats.files import read_json, write_atomically
from blockmiss.synthesis.datasets import load_synthetic_dataset
from blockmiss.synthesis.export import export_dataset
from job import run_job

with run_job(snakemake):
    cohort_directories = snakemake.input.cohort
    labels = read_json(Path(cohort_directories[0], "labels.json")) if cohort_directories else {}
    synthetic_dataset = load_synthetic_dataset(snakemake.input.twin)
    with write_atomically(snakemake.output[0]) as temporary_path:
        export_dataset(synthetic_dataset, labels, temporary_path, snakemake.params.format)
