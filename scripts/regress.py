"""Fit the user's regression, and write its tables, diagnostics and comparison population."""

import logging

from blockmiss.analysis.running import run_configured_regression
from blockmiss.data.table import Table
from blockmiss.formats.files import write_json
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.report import manuscript
from blockmiss.report.figures import chains, style
from blockmiss.studies.method_comparison.population import build_population
from blockmiss.studies.method_comparison.storage import save_population
from job import run_job

with run_job(snakemake):
    params, output = snakemake.params, snakemake.output
    table = Table.from_files(**params.cohort["reading"])
    result = run_configured_regression(table, params.regression | {"seed": params.seed})
    logging.getLogger("blockmiss").info("\n%s", result)

    write_csv(result.side_by_side(), output.table, digits=None)
    write_csv(manuscript.tabulate_missing_counts(result), output.counts)
    write_csv(manuscript.summarize_by_completeness(result, params.min_subjects), output.subjects)
    write_csv(manuscript.tabulate_sensitivities(result), output.sensitivity)
    methods_paragraph = manuscript.format_methods_paragraph(result, params.min_subjects)
    write_json(output.text, {"notes": result.notes, "methods": methods_paragraph})
    style.save_figure(chains.plot_traces(result.draws), output.traces, params.source)
    distributions = chains.plot_distributions(result.draws, params.min_subjects)
    style.save_figure(distributions, output.distributions, params.source)
    save_population(build_population(result), output.population)
