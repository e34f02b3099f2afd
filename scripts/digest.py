"""Write a run's publishable summary: rounded scores, job costs and software versions."""

import pandas as pd

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.report.provenance import get_versions, summarize_job_costs
from blockmiss.studies.simulation.scores import read_scores, write_scores
from job import run_job

with run_job(snakemake):
    scores = read_scores(snakemake.input.scores, cells="all")
    write_scores(scores.round(3), snakemake.output.scores, scores.attrs["source"])
    write_csv(summarize_job_costs(snakemake.params.benchmarks), snakemake.output.jobs)
    write_csv(
        pd.DataFrame(get_versions().items(), columns=["name", "version"]), snakemake.output.versions
    )
