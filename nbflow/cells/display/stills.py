"""A widget's last state as plain output, since the widget itself ends with its kernel."""

import html
import re
import sys
from typing import Any

_VIEW = "application/vnd.jupyter.widget-view+json"


def widget_in(bundle: dict[str, Any]) -> Any:
    if _VIEW not in bundle or (ipywidgets := sys.modules.get("ipywidgets")) is None:
        return None
    reference = f"IPY_MODEL_{bundle[_VIEW].get('model_id')}"
    widget = ipywidgets.widget_serialization["from_json"](reference, None)
    return None if isinstance(widget, str) else widget


def still(widget: Any) -> dict[str, str]:
    if widget.comm is None:  # closed, like a progress bar that does not stay
        return {}
    markup, text = _draw(widget)
    return {"text/html": markup, "text/plain": text}


def _draw(widget: Any) -> tuple[str, str]:
    import ipywidgets

    if isinstance(widget, ipywidgets.Box):
        parts = [_draw(child) for child in widget.children]
        across = isinstance(widget, ipywidgets.HBox)
        markup = (" " if across else "<br>").join(markup for markup, _ in parts)
        return markup, (" " if across else "\n").join(text for _, text in parts if text)
    if isinstance(widget, ipywidgets.IntProgress | ipywidgets.FloatProgress):
        done, total = widget.value - widget.min, widget.max - widget.min
        return f'<progress value="{done}" max="{total}"></progress>', f"[{done:g}/{total:g}]"
    if isinstance(widget, ipywidgets.HTML):
        return widget.value, html.unescape(re.sub(r"<[^<>]*>", "", widget.value))
    if isinstance(widget, ipywidgets.Output):  # what it showed is recorded on its own
        return "", ""
    text = widget.value if isinstance(widget, ipywidgets.Label) else repr(widget)
    return html.escape(text), text
