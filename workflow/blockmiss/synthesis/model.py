"""A fitted generative model and its file format."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, read_json, write_atomically, write_text
from blockmiss.options import Count, validate_arguments
from blockmiss.synthesis.copula.parameters import CopulaParameters
from blockmiss.synthesis.parameters import PaperParameters

if TYPE_CHECKING:
    from blockmiss.synthesis.datasets import Twin

# Distinguishes a model file from other JSON files.
FORMAT = "blockmiss model"
# Version 2 added the variables' rules, and version 3 the sums. Both default to none.
VERSION = 3
# The paper's size. More subjects hardly change the methods' ranking, and exceed a node's memory.
MAX_STUDY_SUBJECTS = 50_000


@dataclass(frozen=True)
class Model:
    """Aggregate statistics of a cohort's variables and missingness, as `fit_model` returns them.

    Attributes:
        source: A description of the data that it was fitted to.
        subjects: The number of subjects in the cohort.
        paper: The parameters of the paper's generator.
        faithful: The parameters of the copula generator, `faithful`, if they were estimated.

    Example:
        >>> model = bm.fit_model(frame, bm.find_blocks(frame, clusters=2))
        >>> len(model.generate(subjects=500).complete)
        500
    """

    source: str
    subjects: int
    paper: PaperParameters
    faithful: CopulaParameters | None = None

    @validate_arguments
    def generate(
        self,
        *,
        seed: int = 1,
        subjects: Count | None = None,
        generator: Literal["auto", "paper", "faithful"] = "auto",
        mnar: float | None = None,
    ) -> "Twin":  # noqa: UP037 (quoted, so that `inspect.signature` works)
        """Generate one synthetic dataset.

        Args:
            seed: The random seed.
            subjects: The number of subjects. None means the cohort's.
            generator: `paper` or `faithful`. `auto` is `faithful` if the model has its parameters.
            mnar: Adds the mechanism `mnar` to `structured` and `mcar`, with this strength: the log
                odds of missing a block for each standard deviation of the block's summed values.

        Returns:
            The synthetic dataset.
        """
        from blockmiss.synthesis.copula.generation import generate_copula_dataset
        from blockmiss.synthesis.generation import generate_paper_dataset

        subject_count = subjects or self.subjects
        if copula_parameters := self.faithful_for(generator):
            return generate_copula_dataset(copula_parameters, subject_count, seed, mnar)
        return generate_paper_dataset(self.paper, subject_count, seed, mnar)

    def faithful_for(self, generator: str) -> CopulaParameters | None:
        """Return the copula parameters if `generator` selects them, and otherwise None."""
        if generator not in ("auto", "paper", "faithful"):
            raise InputError(f"generator must be auto, paper or faithful, not {generator!r}.")
        if generator == "faithful" and not self.faithful:
            raise InputError(
                f"generator is 'faithful', but the model of {self.source} has only the paper's "
                "parameters. Use `generator: paper`."
            )
        return None if generator == "paper" else self.faithful

    def twin_shape(self, subjects: int | None = None, generator: str = "auto") -> dict[str, int]:
        """Return the size of a study's synthetic datasets, for `subjects` and `generator`."""
        if copula_parameters := self.faithful_for(generator):
            feature_count = sum(variable.feature_count for variable in copula_parameters.variables)
        else:
            feature_count = self.paper.variable_count
        subject_count = subjects or min(self.subjects, MAX_STUDY_SUBJECTS)
        return {"subjects": subject_count, "variables": feature_count}

    def save(self, path: PathLike) -> None:
        """Write the model, for `load_model` or the config's `model`.

        Args:
            path: A JSON file. The copula's correlation matrix is written to the same directory,
                as NAME.correlation.npy.
        """
        record: dict[str, Any] = {"format": FORMAT, "version": VERSION, **asdict(self)}
        if self.faithful:
            with write_atomically(_get_correlation_path(path)) as temporary_path:
                np.save(temporary_path, self.faithful.correlation)
            record["faithful"]["correlation"] = _compute_checksum(self.faithful.correlation)
        text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False, default=str)
        # Join each list of numbers into one line. JSON strings contain no raw line break.
        write_text(path, re.sub(r"\n +(?=-?\d)|(?<=\d)\n +(?=\])", " ", text) + "\n")


def load_model(path: PathLike) -> Model:
    """Read a saved model.

    Args:
        path: A file that `Model.save` wrote, or a run's `model.json`.

    Returns:
        The model.

    Example:
        >>> bm.fit_model(frame, bm.find_blocks(frame, clusters=2)).save("model.json")
        >>> bm.load_model("model.json").subjects
        200
    """
    try:
        record = read_json(path)
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}, not {FORMAT!r}")
        if record["version"] > VERSION:
            raise ValueError(
                f"its format version is {record['version']}, and this release reads up to "
                f"{VERSION}: upgrade blockmiss"
            )
        return Model(
            record["source"],
            record["subjects"],
            PaperParameters.from_record(record["paper"]),
            _load_copula_parameters(record["faithful"], path) if record["faithful"] else None,
        )
    except KeyError as error:
        raise InputError(f"{path} is not a blockmiss model: it has no key {error}") from error
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"Cannot read the model {path}: {error}") from error


def _load_copula_parameters(record: dict[str, Any], model_path: PathLike) -> CopulaParameters:
    """Combine `record` with the correlation file of `model_path`, after verifying its checksum."""
    correlation_path = _get_correlation_path(model_path)
    correlation = np.load(correlation_path)
    if _compute_checksum(correlation) != record["correlation"]:
        raise ValueError(f"{correlation_path.name} belongs to another model")
    return CopulaParameters.from_record(record, correlation)


def _get_correlation_path(model_path: PathLike) -> Path:
    return Path(model_path).with_suffix(".correlation.npy")


def _compute_checksum(array: np.ndarray) -> str:
    return f"sha256:{hashlib.sha256(array.tobytes()).hexdigest()}"
