"""Write each input column's type, cluster, missing rate and exclusion reason."""

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import read_json
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.simulation.tables import tabulate_variables
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    table = tabulate_variables(
        Dataset.load(snakemake.input.cohort),
        Blocks.load(snakemake.input.blocks),
        load_model(snakemake.input.model),
        snakemake.params.generator,
        excluded_columns=read_json(snakemake.input.passed_over),
    )
    write_csv(table, snakemake.output[0])
