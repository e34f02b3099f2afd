"""Save the oracle's losses on one synthetic dataset under each mechanism."""

from blockmiss.studies.simulation.losses import save_losses
from blockmiss.studies.simulation.oracle import compute_oracle_losses
from blockmiss.synthesis.datasets import load_synthetic_dataset
from job import run_job

with run_job(snakemake):
    synthetic = load_synthetic_dataset(snakemake.input.twin)
    losses_by_mechanism = {
        mechanism: compute_oracle_losses(synthetic, mechanism, snakemake.params.subjects)
        for mechanism in synthetic.masks
    }
    save_losses(snakemake.output[0], losses_by_mechanism)
