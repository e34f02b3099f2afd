"""Write Table 5, which compares the variables selected after each imputation method."""

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import read_json
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.studies.selection.comparison import compare_selections
from blockmiss.studies.selection.lasso import SelectionOptions, build_selection_dataset
from job import run_job

with run_job(snakemake):
    options = SelectionOptions(**snakemake.params.options)
    dataset = build_selection_dataset(Dataset.load(snakemake.input.cohort), options)
    selections = dict(map(read_json, snakemake.input.selected))
    write_csv(
        compare_selections(dataset, selections, options, snakemake.params.seed), snakemake.output[0]
    )
