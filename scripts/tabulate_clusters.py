"""Write Table 1, the sizes of the variable clusters."""

from blockmiss.data.dataset import Dataset
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.simulation.tables import tabulate_cluster_sizes
from blockmiss.synthesis.blocks import Blocks
from job import run_job

with run_job(snakemake):
    cohort = Dataset.load(snakemake.input.cohort)
    blocks = Blocks.load(snakemake.input.blocks)
    write_csv(tabulate_cluster_sizes(cohort, blocks), snakemake.output[0])
