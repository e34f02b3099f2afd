"""The paper's model of UK Biobank, built from the published parameters in config/ukb."""

from dataclasses import replace
from typing import Any

import numpy as np
import yaml

from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.synthesis.histograms import Histogram
from blockmiss.synthesis.model import Model
from blockmiss.synthesis.parameters import ClusterParameters, PaperParameters

_PARAMETER_DIRECTORY = PROJECT_ROOT / "config" / "ukb"
# The paper simulates only these clusters: 0 is the baseline, and 1 is mostly missing.
MODELLED_LABELS = (2, 3)


def load_published_parameters() -> dict[str, Any]:
    """Return a new copy of the contents of parameters.yaml."""
    return yaml.safe_load((_PARAMETER_DIRECTORY / "parameters.yaml").read_text(encoding="utf-8"))


def build_ukb_model(parameters: dict[str, Any] | None = None) -> Model:
    """Build the model from the published parameters, or from `parameters`, a modified copy."""
    parameters = parameters or load_published_parameters()
    first_size, second_size = (parameters["clusters"][label]["core"] for label in MODELLED_LABELS)
    core_size = first_size + second_size - parameters["shared_core"]
    core_ranges = [range(first_size), range(core_size - second_size, core_size)]
    clusters = []
    for label, core_range in zip(MODELLED_LABELS, core_ranges, strict=True):
        fields = dict(parameters["clusters"][label])
        del fields["core"]
        clusters.append(ClusterParameters(label, core_variables=list(core_range), **fields))
    paper_parameters = PaperParameters(
        clusters=clusters,
        core=[f"core_{index + 1}" for index in range(core_size)],
        core_correlation=None,
        correlations=_load_histograms(),
        left_out=[{"cluster": 1, "reason": "mostly missing; the paper does not model it"}],
    )
    return Model("UK Biobank's published parameters", parameters["subjects"], paper_parameters)


def build_wide_core_model() -> Model:
    """Build the variant in which the core's correlations with each cluster follow "2-3"."""
    model = build_ukb_model()
    between_clusters = model.paper.correlations["2-3"]
    histograms = model.paper.correlations | {"0-2": between_clusters, "0-3": between_clusters}
    source = f"{model.source}, with wider correlations of the core"
    return replace(model, source=source, paper=replace(model.paper, correlations=histograms))


def _load_histograms() -> dict[str, Histogram]:
    """Return the published histogram of each pair of clusters."""
    header, *lines = (_PARAMETER_DIRECTORY / "correlation_histograms.csv").read_text().splitlines()
    centers, *columns = np.loadtxt(lines, delimiter=",").T
    histograms = {
        pair_key: Histogram(centers[column > 0].tolist(), column[column > 0].tolist())
        for pair_key, column in zip(header.split(",")[1:], columns, strict=True)
    }
    # Σ_core is unpublished. The core is continuous, so it is sampled like cluster 2.
    return histograms | {"0-0": histograms["2-2"]}
