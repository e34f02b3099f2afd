"""Generate the example cohort and its dictionary."""

import pyarrow.parquet

from blockmiss.formats.files import write_atomically
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.synthesis.example_cohort import generate_example_cohort
from job import run_job

with run_job(snakemake):
    sizes = snakemake.params.sizes
    cohort, dictionary = generate_example_cohort(
        sizes["subjects"], sizes["variables"], sizes["core"], snakemake.params.seed
    )
    with write_atomically(snakemake.output.cohort) as temporary_path:
        pyarrow.parquet.write_table(
            cohort, temporary_path, use_dictionary=False, write_statistics=False
        )
    write_csv(dictionary.to_pandas(), snakemake.output.dictionary)
