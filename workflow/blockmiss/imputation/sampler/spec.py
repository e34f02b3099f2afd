"""What the user asks of the sampler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from blockmiss.errors import InputError
from blockmiss.imputation import lookup
from blockmiss.imputation.contract import Learner
from blockmiss.options import Count, Options


@dataclass(frozen=True, kw_only=True)
class ImputationSpec(Options):
    """`multiply_impute` documents each field. `learner` is its `method`, with its options."""

    learner: Learner
    m: Count = 5
    iterations: Count | None = None
    k: Count | Literal["auto"] | None = "auto"
    seed: int = 1
    analysis: Sequence[str] = ()
    learners: Mapping[str, str] = field(default_factory=dict)
    predictors: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def variables_by_option(self) -> dict[str, list[str]]:
        """For each option that names variables, those names."""
        predictors = [name for names in self.predictors.values() for name in names]
        return {
            "analysis": list(self.analysis),
            "learners": list(self.learners),
            "predictors": [*self.predictors, *predictors],
        }


def parse_imputation_spec(method: str, options: Mapping[str, Any]) -> ImputationSpec:
    """Build a spec from untyped `options`. Those that are not the sampler's are the method's."""
    field_names = {spec_field.name for spec_field in fields(ImputationSpec)} - {"learner"}
    arguments = {name: value for name, value in options.items() if name in field_names}
    method_options = {name: value for name, value in options.items() if name not in field_names}
    for name in ("learners", "predictors"):
        if not isinstance(arguments.setdefault(name, {}), Mapping):
            raise InputError(f"{name} must map variables to their {name}, not {options[name]!r}.")
    arguments["analysis"] = _convert_to_names(arguments.get("analysis"))
    arguments["predictors"] = {
        str(name): _convert_to_names(names) for name, names in arguments["predictors"].items()
    }
    return ImputationSpec(learner=lookup.build_learner(method, method_options), **arguments)


def _convert_to_names(names: Any) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))
