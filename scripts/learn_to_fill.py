"""Fit and save the imputer that the jobs for all row ranges of the cohort use."""

from blockmiss.data.table import Table
from blockmiss.imputation import chunked
from blockmiss.imputation.fitted import get_saved_name
from blockmiss.imputation.lookup import build_single_method
from job import run_job

with run_job(snakemake):
    params = snakemake.params
    method = build_single_method(params.method, params.options)
    get_saved_name(method)  # raises InputError before fitting if `method` cannot be saved
    table = Table.from_files(**params.cohort["reading"])
    chunked.fit_imputer(table, method, params.seed, for_prediction=False).save(snakemake.output[0])
