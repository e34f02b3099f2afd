"""A population as a directory of Arrow and JSON files, which one job passes to the next.

Arrow's own format is used because Parquet does not keep numeric categories.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from blockmiss.analysis.model import parse_model
from blockmiss.data.dictionary import Entry
from blockmiss.formats.files import PathLike, read_json, write_atomically, write_json
from blockmiss.imputation.lookup import get_method_name
from blockmiss.imputation.sampler.spec import parse_imputation_spec
from blockmiss.studies.method_comparison.features import FeatureEncoder
from blockmiss.studies.method_comparison.missingness import MissingnessModel
from blockmiss.studies.method_comparison.population import Population
from blockmiss.studies.method_comparison.responses import ResponseGenerator

_COVARIATES_FILE = "covariates.arrow"
_RESPONSES_FILE = "responses.arrow"
_METADATA_FILE = "population.json"


def save_population(population: Population, directory: PathLike) -> None:
    """Write `population` to `directory`, which must not exist yet."""
    generator = population.response_generator
    responses = pd.DataFrame(
        generator.fitted_response.T, columns=population.missingness.response_names
    ).assign(linear_predictor=generator.linear_predictor, imputation=population.imputation_indices)
    sampler_options = asdict(population.spec)
    method_options = sampler_options.pop("learner")
    metadata = {
        "formula": population.model.formula.text,
        "family": population.model.family_name,
        "has_event": generator.has_event,
        "standard_errors": population.standard_errors,
        "method": get_method_name(population.spec.learner),
        "options": sampler_options | method_options,
        "missingness": asdict(population.missingness),
        "dictionary": {name: asdict(entry) for name, entry in population.dictionary.items()},
        # As pairs, because JSON's keys are strings and the codes may be numbers.
        "value_labels": {
            name: [*labels.items()] for name, labels in population.value_labels.items()
        },
    }
    with write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        population.covariates.to_feather(temporary_directory / _COVARIATES_FILE)
        responses.to_feather(temporary_directory / _RESPONSES_FILE)
        write_json(temporary_directory / _METADATA_FILE, metadata)


def load_population(directory: PathLike) -> Population:
    """Read the population that `save_population` wrote to `directory`."""
    metadata = read_json(Path(directory, _METADATA_FILE))
    responses = pd.read_feather(Path(directory, _RESPONSES_FILE))
    encoder = FeatureEncoder(**metadata["missingness"].pop("encoder"))
    missingness = MissingnessModel(encoder, **metadata["missingness"])
    # A frame without columns is stored without its row count.
    covariates = pd.read_feather(Path(directory, _COVARIATES_FILE)).reindex(responses.index)
    return Population(
        covariates=covariates,
        imputation_indices=responses["imputation"].to_numpy(),
        response_generator=ResponseGenerator(
            has_event=metadata["has_event"],
            linear_predictor=responses["linear_predictor"].to_numpy(),
            fitted_response=responses[missingness.response_names].to_numpy().T,
        ),
        missingness=missingness,
        dictionary={name: _parse_entry(fields) for name, fields in metadata["dictionary"].items()},
        value_labels={name: dict(pairs) for name, pairs in metadata["value_labels"].items()},
        model=parse_model(metadata["formula"], metadata["family"]),
        spec=parse_imputation_spec(metadata["method"], metadata["options"]),
        standard_errors=metadata["standard_errors"],
    )


def _parse_entry(fields: dict[str, Any]) -> Entry:
    """Restore the tuples that JSON stored as lists."""
    tuples: dict[str, Any] = {
        name: tuple(value) for name, value in fields.items() if isinstance(value, list)
    }
    return Entry(**(fields | tuples))
