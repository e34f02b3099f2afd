"""Select variables after imputing with one method, at its best setting."""

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import write_json
from blockmiss.formats.spreadsheet import read_csv
from blockmiss.studies.selection.lasso import (
    SelectionOptions,
    build_selection_dataset,
    select_variables,
)
from blockmiss.studies.simulation.best_methods import compute_regrets
from blockmiss.studies.simulation.labels import format_candidate_label
from job import run_job

with run_job(snakemake):
    method_name = snakemake.wildcards.method
    method = snakemake.params.approach["method"]
    options_by_setting = snakemake.params.approach["settings"]
    options = SelectionOptions(**snakemake.params.options)
    summary = read_csv(snakemake.input.summary)
    best_setting = compute_regrets(summary)[method_name].idxmin() if options_by_setting else ""
    method_options = options_by_setting.get(best_setting, {})
    dataset = build_selection_dataset(Dataset.load(snakemake.input.cohort), options)
    selected_names = select_variables(
        dataset, options, method, method_options, snakemake.params.seed
    )
    label = format_candidate_label(method_name, best_setting)
    write_json(snakemake.output[0], [label, selected_names])
