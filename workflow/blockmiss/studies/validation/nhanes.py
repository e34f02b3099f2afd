"""The real-data scenario: NHANES adults, with body measures and blood tests masked in blocks."""

from collections.abc import Sequence

import pandas as pd
from numpy.random import Generator

from blockmiss.data.table import Table
from blockmiss.formats.files import PathLike
from blockmiss.studies.estimation import run_regression
from blockmiss.studies.validation.sample import SampleGenerator, ValidationSample, mask_columns

_BODY_BLOCK = ["BMXWT", "BMXHT", "BMXBMI", "BMXWAIST", "BMXARMC", "BMXARML", "BMXLEG"]
_BLOOD_BLOCK = ["LBXSTR", "LBDSTRSI", "LBXSCH", "LBDSCHSI", "LBXSUA", "LBXSGL", "LBXSATSI", "LBXGH"]
_COLUMNS = ["LBDHDD", "RIDAGEYR", "RIAGENDR", "BPXSY1", "BPXDI1", *_BODY_BLOCK, *_BLOOD_BLOCK]
_FORMULA = "np.log(LBDHDD) ~ BMXBMI + np.log(LBXSTR) + RIDAGEYR + RIAGENDR"
# A small fraction of one cycle's adults, so that samples are nearly independent.
_SUBJECT_COUNT = 600


def load_scenario(files: Sequence[PathLike]) -> SampleGenerator:
    """Return a generator of samples from `files`. The truth is the fit to all complete adults."""
    frame = Table.from_files(files, id="SEQN", include=_COLUMNS).to_frame()[_COLUMNS]
    adults = pd.DataFrame(frame.to_numpy(float), columns=_COLUMNS).dropna().query("RIDAGEYR >= 20")
    population_fit = run_regression(adults, _FORMULA, "glm", m=2)
    truth = population_fit.table["estimate"].drop("Intercept").to_dict()

    def generate_sample(rng: Generator) -> ValidationSample:
        full = adults.sample(_SUBJECT_COUNT, random_state=rng).reset_index(drop=True)
        # Standardized by the approximate mean and standard deviation among adults.
        hdl_z_score = (full["LBDHDD"] - 53) / 16
        age_z_score = (full["RIDAGEYR"] - 49) / 17
        observed = mask_columns(full, _BODY_BLOCK, 0.8 * hdl_z_score + 0.5 * age_z_score - 0.7, rng)
        observed = mask_columns(observed, _BLOOD_BLOCK, -0.8 * hdl_z_score - 1, rng)
        return ValidationSample(full, observed, _FORMULA, truth)

    return generate_sample
