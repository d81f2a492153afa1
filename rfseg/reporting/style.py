"""The look that figures share: colours for print and colour-blind readers, and a quick fixed layout."""

import io
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar, cast

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's palette: the first row for white paper, the second for drawing over scans.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BRIGHT = ("#56B4E9", "#E69F00", "#009E73", "#F0E442", "#CC79A7", "#D55E00", "#0072B2", "#FFFFFF")
YELLOW = "#F0E442"
GREY = "#666666"
DPI = 200
LETTER_WIDTH = 0.066  # inches, at the style's font size
_SETTINGS: Any = {
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "text.hinting": "no_hinting",  # it takes time, and adds nothing at print resolution
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # a fixed place spares a search that takes a third of the drawing time
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
}
Function = TypeVar("Function", bound=Callable[..., Any])


def styled(function: Function) -> Function:
    """Apply the style during the call alone."""
    return cast(Function, matplotlib.rc_context(_SETTINGS)(function))


def label_colours(labels: Sequence[int]) -> dict[int, str]:
    return {label: BRIGHT[index % len(BRIGHT)] for index, label in enumerate(sorted(labels))}


def panel_grid(
    count: int,
    columns: int,
    size: tuple[float, float],
    gap: tuple[float, float] = (0.7, 0.75),
    margins: tuple[float, float, float, float] = (0.7, 0.15, 0.3, 0.5),
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows. Automatic layout would double the time to draw it.

    Args:
        size: A panel's width and height, in inches like the rest.
        gap: Between columns, and between rows.
        margins: Left, right, top and bottom.
    """
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    left, right, top, bottom = margins
    width = left + columns * (size[0] + gap[0]) - gap[0] + right
    height = top + rows * (size[1] + gap[1]) - gap[1] + bottom
    figure = Figure(figsize=(width, height))
    panels = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * (size[0] + gap[0]), height - top - size[1] - row * (size[1] + gap[1])
        panels.append(figure.add_axes((x / width, y / height, size[0] / width, size[1] / height)))
    return figure, panels


def legend_shape(names: Collection[str], inches: float) -> tuple[int, float, float]:
    """The columns, width and height of a legend that is no wider than `inches`, if one column allows it."""
    widths = [0.45 + LETTER_WIDTH * len(name) for name in names]
    if sum(widths) <= inches:
        return len(widths), sum(widths), 0.17 * bool(widths)
    columns = max(1, int(inches / max(widths)))
    return columns, columns * max(widths), 0.17 * math.ceil(len(widths) / columns)


def draw_legend(figure: Figure, entries: Mapping[str, Artist], columns: int) -> None:
    """A legend along the top of a figure."""
    names = [f" {name}" for name in entries]  # Matplotlib hides one that starts with an underscore
    figure.legend(
        entries.values(), names, loc="upper center", ncols=columns, handletextpad=0, columnspacing=1.5
    )


@styled
def render(figure: Figure, file_format: str, dpi: int = DPI) -> bytes:
    """The bytes of a "png", "pdf" or "svg" file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=dpi)
    return buffer.getvalue()


@styled
def bitmap(figure: Figure) -> Image.Image:
    figure.set_dpi(DPI)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombytes("RGBA", size, pixels).convert("RGB")


def encode(picture: Image.Image, file_format: str) -> bytes:
    """The bytes of a "png", "jpeg" or "pdf" file."""
    options: Any = {"compress_level": 3} if file_format == "png" else {"quality": 90, "subsampling": 0}
    buffer = io.BytesIO()
    picture.save(buffer, file_format, dpi=(DPI, DPI), **options)
    return buffer.getvalue()
