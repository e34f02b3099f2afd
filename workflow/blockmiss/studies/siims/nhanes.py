"""The talk's NHANES study, after Ezzati-Rice and others (1995).

The population is the subjects with all six study variables observed, and its regression
coefficients are the truth. Each sampled subject receives a similar real subject's missingness
pattern.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit

from blockmiss.data.detection.codes import find_codes
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.imputation.completion import complete_frame
from blockmiss.imputation.single.iterative import Iterative
from blockmiss.numerics.arrays import BoolArray
from blockmiss.studies.estimation import build_table_without_detection
from blockmiss.studies.siims.cdc import VARIABLE_ALIASES
from blockmiss.studies.siims.sample import INTERCEPT, SiimsSample, fit_least_squares

_OUTCOME = "log_BMI"
COVARIATES = ["KCAL", "LANG", "LEAK", "ARML", "LOUD"]
# The NHANES variable behind each continuous study variable.
_CONTINUOUS_SOURCES = {_OUTCOME: "BMXBMI", "KCAL": "DR1TKCAL", "ARML": "BMXARML"}
# The NHANES variable behind each binary study variable.
_BINARY_SOURCES = {"LANG": "MIALANG", "LEAK": "KIQ042", "LOUD": "AUQ370"}
# NHANES codes yes (or English) as 1 and no (or Spanish) as 2. Other codes become missing.
_BINARY_CODES = {1: 1.0, 2: 0.0}
# Age, sex and household size, on which a subject is matched to the donor of its pattern.
_MATCHING_VARIABLES = ["RIDAGEYR", "RIAGENDR", "DMDHHSIZ"]
_REQUIRED_VARIABLES = [
    *_CONTINUOUS_SOURCES.values(),
    *_BINARY_SOURCES.values(),
    *_MATCHING_VARIABLES,
]
# The ages at which both LEAK and LOUD were asked.
_AGE_RANGE = (20, 69)
# The donor is one of this many nearest neighbors, so that equal subjects get different patterns.
_NEIGHBOR_COUNT = 25
# An auxiliary variable is imputed only once, so most of its values must be observed.
_MAX_MISSING_FRACTION = 0.3
# An auxiliary variable whose mode is more frequent than this can be constant in a sample.
_MAX_MODE_FRACTION = 0.95
# The log odds that a covariate is masked at the mean outcome. Each SD of the outcome adds 1.
_BASELINE_MISSING_LOG_ODDS = -1.5
# Weight and height, measured or reported; design and status columns; duplicates in other units;
# and nominal codes, which are not continuous.
_EXCLUDED_AUXILIARIES = re.compile(
    r"BMX(WT|HT)|WH[DQ].*|BMI.*|WT.*|SD.*|.*STAT[RS]|.*SI|DR1(DRSTZ|EXMER|DAY|LANG|MRESP|HELP)"
    r"|RIDRETH.*|DMD(MARTL|HRMAR)|MIA.*|DMDHR.*"
)


def prepare_adults(
    files_by_cycle: Sequence[Sequence[str]], aliases: Mapping[str, str], auxiliary_count: int
) -> pd.DataFrame:
    """Return the adults of all cycles: six study variables, then `auxiliary_count` auxiliaries.

    `aliases` maps further variable names of other cycles to those of 2015.
    """
    all_aliases = VARIABLE_ALIASES | dict(aliases)
    raw = pd.concat((_read_cycle(files, all_aliases) for files in files_by_cycle), join="inner")
    raw = raw[raw["RIDAGEYR"].between(*_AGE_RANGE)].set_index("SEQN")

    selected = _select_auxiliaries(
        raw.drop(columns=_REQUIRED_VARIABLES), auxiliary_count - len(_MATCHING_VARIABLES)
    )
    auxiliaries = pd.concat([raw[_MATCHING_VARIABLES], selected], axis=1)
    # Imputed once here, so that a replicate imputes only the six study variables.
    table = build_table_without_detection(auxiliaries)
    imputed = complete_frame(table, Iterative(), seed=0, template=auxiliaries)
    return pd.concat([_derive_study_variables(raw), imputed], axis=1)


def _read_cycle(files: Sequence[str], aliases: Mapping[str, str]) -> pd.DataFrame:
    """Join one cycle's `files`, rename by `aliases`, and return the numeric columns."""
    table = Table.from_files(list(files), id="SEQN")
    raw = pd.DataFrame(
        {aliases.get(name, name): table.read_raw_column(name) for name in table.source.names}
    )
    if absent_names := [name for name in _REQUIRED_VARIABLES if name not in raw]:
        raise InputError(
            f"The cycle of {files[0]} has no {absent_names[0]}. Add its component, name it in "
            "`siims.nhanes.aliases`, or remove the cycle from `siims.nhanes.cycles`."
        )
    return raw.select_dtypes("number")


def _derive_study_variables(raw: pd.DataFrame) -> pd.DataFrame:
    columns = {name: raw[source] for name, source in _CONTINUOUS_SOURCES.items()}
    columns[_OUTCOME] = np.log(columns[_OUTCOME])
    columns["KCAL"] = columns["KCAL"] / 1000
    columns |= {name: raw[source].map(_BINARY_CODES) for name, source in _BINARY_SOURCES.items()}
    return pd.DataFrame(columns)[[_OUTCOME, *COVARIATES]]


def _select_auxiliaries(raw: pd.DataFrame, column_count: int) -> pd.DataFrame:
    """Return `column_count` evenly spaced columns among those that vary and are mostly observed."""
    candidates = {}
    for name in raw:
        if _EXCLUDED_AUXILIARIES.fullmatch(name):
            continue
        missing_codes = find_codes(raw[name].to_numpy(float)).evident
        values = raw[name].mask(raw[name].isin(missing_codes))
        if (
            values.isna().mean() <= _MAX_MISSING_FRACTION
            and values.value_counts(normalize=True).max() <= _MAX_MODE_FRACTION
        ):
            candidates[name] = values
    if len(candidates) < column_count:
        raise InputError(
            f"The files have {len(candidates)} usable auxiliary variables, but {column_count} are "
            "needed. Add to `siims.nhanes.components`, or lower `siims.nhanes.auxiliaries`."
        )
    column_indices = np.linspace(0, len(candidates) - 1, column_count).round().astype(int)
    return pd.DataFrame(candidates).iloc[:, column_indices]


def draw_sample(
    adults: pd.DataFrame, scenario: str, subject_count: int, rng: np.random.Generator
) -> SiimsSample:
    """Sample `subject_count` complete `adults` and mask them with real missingness patterns.

    If `scenario` is "outcome", each covariate is also masked with a probability that rises with
    the outcome.
    """
    population = adults.dropna(subset=[_OUTCOME, *COVARIATES])
    if subject_count >= len(population):
        raise InputError(
            f"The population has only {len(population):,} subjects, too few for samples of "
            f"{subject_count:,}. Lower `siims.nhanes.sizes`, or add to `siims.nhanes.cycles`."
        )
    truth = pd.Series(fit_least_squares(population, COVARIATES).params, [INTERCEPT, *COVARIATES])
    full = population.sample(subject_count, random_state=rng).reset_index(drop=True)
    observed = full.mask(_sample_donor_patterns(full, adults, rng))
    if scenario == "outcome":
        # Masking depends only on observed outcomes, so that the data stay missing at random.
        outcomes = population[_OUTCOME]
        z_scores = (observed[_OUTCOME] - outcomes.mean()) / outcomes.std()
        probabilities = expit(_BASELINE_MISSING_LOG_ODDS + z_scores.fillna(0).to_numpy())
        is_missing = rng.random((subject_count, len(COVARIATES))) < probabilities[:, None]
        observed[COVARIATES] = observed[COVARIATES].mask(is_missing)
    return SiimsSample(full, observed, truth)


def _sample_donor_patterns(
    full: pd.DataFrame, adults: pd.DataFrame, rng: np.random.Generator
) -> BoolArray:
    """Return a missingness mask of `full`'s shape, whose rows are those of similar `adults`."""
    # Shuffled, so that ties in the matching variables break differently in every sample.
    donors = adults.iloc[rng.permutation(len(adults))]
    standard_deviations = adults[_MATCHING_VARIABLES].std()
    tree = KDTree(donors[_MATCHING_VARIABLES] / standard_deviations)
    _, neighbor_indices = tree.query(
        full[_MATCHING_VARIABLES] / standard_deviations, _NEIGHBOR_COUNT
    )
    neighbor_ranks = rng.integers(_NEIGHBOR_COUNT, size=len(full))
    donor_indices = neighbor_indices[np.arange(len(full)), neighbor_ranks]
    return donors.isna().to_numpy()[donor_indices]
