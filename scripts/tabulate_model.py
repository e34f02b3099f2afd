"""Write Table 2, 3 or 4. The rule's name selects the table."""

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.simulation.tables import MODEL_TABLES
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    write_csv(MODEL_TABLES[snakemake.rule](load_model(snakemake.input.model)), snakemake.output[0])
