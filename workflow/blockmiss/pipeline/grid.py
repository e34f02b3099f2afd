"""The grid of methods and settings that a config selects."""

import hashlib
import re
from dataclasses import dataclass
from itertools import product
from typing import Any

from blockmiss.pipeline.config import Config


@dataclass(frozen=True)
class MethodSetting:
    """A method with one combination of its options."""

    method: str
    options: dict[str, Any]

    @property
    def setting(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.options.items())

    @property
    def slug(self) -> str:
        """The setting, or its digest, in a form that is safe in a file name and a shell command."""
        pairs = [f"{name}-{value}" for name, value in self.options.items()]
        if all(re.fullmatch(r"[\w.-]{1,40}", pair, re.ASCII) for pair in pairs):
            return "+".join(pairs) or "default"
        return hashlib.sha256(self.setting.encode()).hexdigest()[:12]


def list_candidates(config: Config) -> list[MethodSetting]:
    """Return each combination in the grids of the config's `methods` and `imputers`."""
    candidates = []
    for method in dict.fromkeys([*config["methods"], *config["imputers"]]):
        user_imputer = config["imputers"].get(method)
        grid = user_imputer.get("grid", {}) if user_imputer else config.get(method, {})
        candidates += [
            MethodSetting(method, dict(zip(grid, values, strict=True)))
            for values in product(*grid.values())
        ]
    return candidates
