"""Write the real and synthetic datasets' scaled errors, and the validation results."""

from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.check.agreement import compute_validation_results, summarize_scaled_errors
from blockmiss.studies.simulation.scores import read_scores
from job import run_job

with run_job(snakemake):
    scores = read_scores(snakemake.input.scores)
    write_csv(summarize_scaled_errors(scores), snakemake.output.check)
    write_csv(compute_validation_results(scores), snakemake.output.trust)
