"""The shared figure style: a journal's page width and the Okabe-Ito colour palette."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from blockmiss.formats.files import PathLike, write_atomically

WIDTH = 7.2  # inches: the text width of a two-column journal page

# The Okabe-Ito palette, which readers with colour vision deficiency can distinguish.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
PINK = "#CC79A7"
SKY = "#56B4E9"
VERMILION = "#D55E00"
YELLOW = "#F0E442"
GREY = "#999999"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW, GREY)

RED = "#D7191C"  # thresholds and best values; outside PALETTE, so that no series has it
NEAR_BLACK = "#222222"  # outlines and summary markers

_MARKERS = "osD^vP*X"  # one shape for each colour of PALETTE, for greyscale printing
_DARKENING_FACTOR = 0.55  # multiplies the RGB values in each further cycle through PALETTE
_CAPTION_HEIGHT = 0.16  # inches reserved for one line of 6-point text
_MAX_CAPTION_LENGTH = 150  # characters of 6-point text that fit in WIDTH

_METHOD_COLOURS = {
    "mean": GREY,
    "softimpute": ORANGE,
    "iterative": SKY,
    "gaussian": GREEN,
    "auto": BLUE,
    "oracle": "#FFFFFF",
}
_SELECTION_COLOURS = {"correlation": SKY, "missingness": "#8E6BBF", "mixed": VERMILION}

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,
    "savefig.dpi": 220,
    "text.parse_math": False,  # render a `$` in a user's label literally
}
mpl.rcParams.update(_RC_PARAMS)


def get_cluster_colour(cluster_index: int) -> str:
    """Return the colour of `cluster_index`. Each cycle through `PALETTE` is darker."""
    cycle, palette_index = divmod(cluster_index, len(PALETTE))
    return to_hex(tuple(np.array(to_rgb(PALETTE[palette_index])) * _DARKENING_FACTOR**cycle))


def get_marker(series_index: int) -> str:
    return _MARKERS[series_index % len(_MARKERS)]


def get_method_colour(method: str, setting: str = "") -> str:
    """Return the colour of the predictor selection in `setting` if any, or else of `method`."""
    for selection, colour in _SELECTION_COLOURS.items():
        if f"selection={selection}" in setting:
            return colour
    return _METHOD_COLOURS.get(method, PINK)


def truncate_text(text: str, max_length: int = 40) -> str:
    """Truncate `text` to `max_length` characters, including a final ellipsis."""
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def create_panels(
    panel_count: int, *, max_columns: int = 4, row_height: float = 1.9, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of `panel_count` axes, and at least one.

    The grid has at most `max_columns` columns, and each row is `row_height` inches high.
    `subplot_options`, such as `sharey`, are passed to `Figure.subplots`.
    """
    panel_count = max(panel_count, 1)
    column_count = max(min(max_columns, panel_count), 1)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure(figsize=(WIDTH, row_height * row_count + 0.4))
    grid = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    axes = list(np.ravel(grid))
    for unused_panel in axes[panel_count:]:
        unused_panel.remove()
    return figure, axes[:panel_count]


def create_placeholder(message: str) -> Figure:
    """Create a figure that shows only `message`, for a plot that has no data."""
    figure, (panel,) = create_panels(1, row_height=0.3)
    panel.set_axis_off()
    panel.text(0.5, 0.5, message, ha="center")
    return figure


def save_figure(figure: Figure, paths: Iterable[PathLike], source: str) -> None:
    """Add a caption that names the data's `source`, and write `figure` to each of `paths`."""
    caption = textwrap.shorten(f"Data: {source}", _MAX_CAPTION_LENGTH, placeholder="…")
    margin = _CAPTION_HEIGHT / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, margin, 1, 1 - margin))
    figure.text(0.995, margin / 4, caption, ha="right", va="bottom", fontsize=6, color="#555555")
    for path in paths:
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path)
        figure.set_layout_engine("none")  # reuse the layout for the remaining paths
