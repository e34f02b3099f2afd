"""Select the variables and subjects for the real-data check."""

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import write_atomically, write_json
from blockmiss.numerics.streams import create_rng
from blockmiss.synthesis.blocks import Blocks
from blockmiss.synthesis.copula.coverage import select_modelled_variables
from blockmiss.synthesis.copula.rules import drop_otherwise_cells
from blockmiss.synthesis.datasets import MaskedDataset
from blockmiss.synthesis.model import MAX_STUDY_SUBJECTS, load_model
from job import run_job

with run_job(snakemake):
    cohort = drop_otherwise_cells(Dataset.load(snakemake.input.cohort))
    core_names = load_model(snakemake.input.model).paper.core
    variable_indices, _ = select_modelled_variables(
        cohort, **snakemake.params.limits, preferred_names=core_names
    )
    dataset = cohort.select_variables(variable_indices)
    labels = Blocks.load(snakemake.input.blocks).assignment[variable_indices]
    if dataset.subject_count > MAX_STUDY_SUBJECTS:
        subject_indices = create_rng(0, "checked").permutation(dataset.subject_count)[
            :MAX_STUDY_SUBJECTS
        ]
        dataset = dataset.select_subjects(np.sort(subject_indices))
    with write_atomically(snakemake.output.table) as temporary_path:
        MaskedDataset(dataset, labels, masks={}, blocks={}).save(temporary_path)
    write_json(snakemake.output.shape, dataset.shape)
