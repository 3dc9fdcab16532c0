"""What every plot shares. Each is one small panel, so that a page can wrap them to any width."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE = {
    # Labels are the user's text: never TeX, and set by the browser, which has every script's letters.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "raysearch",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a93a0",
    "legend.frameon": False,
}
GREY = "#8a93a0"
_COLOURS = ("#e8710a", "#0f9d58", "#d93025", "#8e44ad", "#00a3b4", "#795548", "#e0529c")
_MARKERS = "sD^v"
WIDTH_IN = 3.6
"""What a phone shows at full size."""
_LEGEND_LINE_IN = 0.19


def fitted(label: str, longest: int = 28) -> str:
    """Short enough to fit, and free of the control characters that XML forbids."""
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= longest else label[: longest - 1] + "…"


def look(place: int) -> dict[str, Any]:
    """By place on the leaderboard. Blue is the winner's alone."""
    if not place:
        return {"color": "#2563eb", "marker": "o"}
    turn, at = divmod(place - 1, len(_COLOURS))
    return {"color": _COLOURS[at], "marker": _MARKERS[turn % len(_MARKERS)]}


def panel(
    title: str,
    height_in: float = 2.0,
    left_in: float = 0.65,
    bottom_in: float = 0.5,
    legend_lines: int = 0,
    width_in: float = WIDTH_IN,
) -> tuple[Figure, Axes]:
    """With fixed margins: solving a layout would draw it twice."""
    bottom_in += _LEGEND_LINE_IN * legend_lines + 0.1 * bool(legend_lines)
    total_in = height_in + bottom_in + 0.35
    figure = Figure(figsize=(width_in, total_in))
    axes = figure.add_axes(
        (left_in / width_in, bottom_in / total_in, 1 - (left_in + 0.15) / width_in, height_in / total_in)
    )
    figure.suptitle(fitted(title, 42), y=1 - 0.08 / total_in, fontsize=10)
    axes.locator_params(nbins=4)
    return figure, axes


def legend_below(figure: Figure, named: dict[str, Any]) -> None:
    """The lines by name. Given so, a name that starts with an underscore is not hidden."""
    figure.legend(list(named.values()), [fitted(name, 44) for name in named], loc="lower left", labelspacing=0.35)
