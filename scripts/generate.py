"""Generate one synthetic dataset."""

from blockmiss.formats.files import read_json, write_atomically
from blockmiss.numerics.streams import derive_seed
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    params = snakemake.params
    seed = derive_seed(params.seed, "twin", snakemake.wildcards.replicate)
    subject_count = read_json(snakemake.input.shape)["subjects"]
    synthetic_dataset = load_model(snakemake.input.model).generate(
        seed=seed, subjects=subject_count, generator=params.generator, mnar=params.mnar
    )
    with write_atomically(snakemake.output[0]) as temporary_path:
        synthetic_dataset.save(temporary_path)
