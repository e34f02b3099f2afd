"""Encode the cohort, and write its arrays, labels and excluded columns."""

from blockmiss.data.encoding import encode_columns
from blockmiss.data.table import Table
from blockmiss.formats.files import write_atomically, write_json
from job import run_job

with run_job(snakemake):
    table = Table.from_files(**snakemake.params.cohort["reading"])
    dataset, log_entries = encode_columns(table)
    labels = {
        str(name): {"label": metadata.label, "value_labels": list(metadata.value_labels.items())}
        for name, metadata in table.source.column_metadata.items()
    }
    with write_atomically(snakemake.output.cohort) as temporary_path:
        dataset.save(temporary_path)
        write_json(temporary_path / "labels.json", labels)
    write_json(snakemake.output.passed_over, [vars(entry) for entry in log_entries])
    write_json(snakemake.output.shape, dataset.shape)
