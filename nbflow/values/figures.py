"""matplotlib figures and their artists, whose inner state changes whenever they are drawn."""

import contextlib
import importlib
import sys
from typing import Any

from nbflow.values.kinds import attributes, is_a

# What was plotted and written. Ticks, limits and layout are settled by drawing.
_PLOTTED = {
    "Line2D": ("get_xdata", "get_ydata", "get_color", "get_linestyle"),
    "Rectangle": ("get_xy", "get_width", "get_height"),
    "Polygon": ("get_xy",),
    "Wedge": ("theta1", "theta2"),
    "Collection": ("get_offsets", "get_array"),
    "AxesImage": ("get_array",),
    "Text": ("get_text",),
}
_RECOLOURING = ("changed", "update_normal")


def figure_of(value: Any) -> Any:
    """The figure that an artist, or a group of them, belongs to, or None for any other value."""
    if is_a(value, "matplotlib.colorbar", "Colorbar"):
        value = value.ax
    if is_a(value, "matplotlib.container", "Container"):  # Such as the bars of a chart.
        value = next(iter(value.get_children()), None)
    if not is_a(value, "matplotlib.artist", "Artist"):
        return None
    figure = value.figure
    while figure is not None and figure.figure is not figure:
        figure = figure.figure
    return figure


def contents(value: Any, figure: Any) -> list[object]:
    """Any part of a figure counts as the whole figure and the part's place in it."""
    owner = getattr(value, "axes", None)
    place = [number for number, axes in enumerate(figure.axes) if axes is owner]
    texts = [text.get_text() for text in figure.texts]
    size = figure.get_size_inches().tolist()
    return ["figure", type(value).__name__, place, size, texts, *map(_axes, figure.axes)]


def _axes(axes: Any) -> list[object]:
    titles = [axes.get_title(side) for side in ("left", "center", "right")]
    labels = [axes.get_xlabel(), axes.get_ylabel(), axes.get_xscale(), axes.get_yscale()]
    limits = [
        None if axes.get_autoscalex_on() else list(map(float, axes.get_xlim())),
        None if axes.get_autoscaley_on() else list(map(float, axes.get_ylim())),
    ]
    legend = [text.get_text() for text in axes.get_legend().texts] if axes.get_legend() else None
    artists = [*axes.lines, *axes.patches, *axes.collections, *axes.images, *axes.texts]
    if axes.name == "3d" or "_colorbar" in attributes(axes):  # Drawing recomputes their artists.
        return [titles, labels, len(artists)]
    return [titles, labels, limits, legend, *map(_artist, artists)]


def _artist(artist: Any) -> list[object]:
    names = [name for base in type(artist).__mro__ for name in _PLOTTED.get(base.__name__, ())]
    found = [getattr(artist, name) for name in names]
    return [type(artist).__name__, *(item() if callable(item) else item for item in found)]


def reduce_figure(figure: Any) -> tuple[Any, ...]:
    """Pickle a figure so that loading does not open it in pyplot, which would draw it again."""
    make, arguments, state = figure.__reduce_ex__(5)[:3]
    state.pop("_restore_to_pylab", None)
    return make, arguments, state, None, None, revive_figure


def reduce_callbacks(registry: Any) -> tuple[Any, ...]:
    """Keep the calls that tie a colour bar to its image and norm, which matplotlib would drop."""
    kept = object.__new__(type(registry))
    vars(kept).update(vars(registry))
    kept._pickled_cids = registry._pickled_cids | {
        number
        for callbacks in registry.callbacks.values()
        for number, reference in callbacks.items()
        if getattr(reference(), "__name__", None) in _RECOLOURING
    }
    return tuple(kept.__reduce_ex__(5))


def revive_figure(figure: Any, state: dict[str, Any]) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.__setstate__(state)
    canvas: Any = FigureCanvasAgg
    canvas(figure)
    if "ipykernel" in sys.modules:
        # Figures display as images only once pyplot has loaded the kernel's backend.
        with contextlib.suppress(ImportError):
            importlib.import_module("matplotlib.pyplot").draw_if_interactive()
