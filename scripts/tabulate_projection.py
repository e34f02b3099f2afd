"""Write how much the projection changed each synthetic dataset's correlation matrix."""

import pandas as pd

from blockmiss.formats.files import read_json
from blockmiss.formats.spreadsheet import write_csv
from job import run_job

with run_job(snakemake):
    rows = [
        {"replicate": replicate} | read_json(f"{directory}/projection.json")
        for replicate, directory in enumerate(snakemake.input, start=1)
    ]
    write_csv(pd.DataFrame(rows), snakemake.output[0])
