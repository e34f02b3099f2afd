"""Write the HTML report, and its recommendation as plain text."""

from blockmiss.formats.files import write_text
from blockmiss.report.page import render_report
from blockmiss.synthesis.model import load_model
from job import run_job

with run_job(snakemake):
    model = load_model(snakemake.input.model)
    html, recommendation = render_report(snakemake.input.exhibits, model, snakemake.params.config)
    write_text(snakemake.output.page, html)
    write_text(snakemake.output.answer, f"{recommendation}\n")
