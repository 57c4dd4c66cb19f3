"""Another notebook's recorded outputs as HTML that runs no script and fetches nothing."""

from base64 import b64encode
from html import escape

from nbflow.core.words import uncoloured
from nbflow.values.shown import Output, latest
from nbflow.widgets.static import safe

_FRAME = """<!doctype html><meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>body { margin: 0; font: 12px/18px system-ui, sans-serif }
table, th, td { border: 0; border-collapse: collapse }
th, td { padding: 3px 10px; text-align: right }
tr { border-bottom: 1px solid #8884 }</style>"""


def markup(outputs: list[Output]) -> str:
    return "".join(map(_one, latest(outputs)))


def _one(output: Output) -> str:
    data, plain = output.data, output.text or str(output.data.get("text/plain", ""))
    if "text/html" in data:
        page = str(data["text/html"])
        height = min(25 * page.count("<tr") + 20, 360) if "<tr" in page else 140  # a guess
        return (
            f'<iframe sandbox="" title="Evidence" style="height: {height}px" '
            f'srcdoc="{escape(_FRAME + page)}"></iframe>'
        )
    for kind in ("image/png", "image/jpeg", "image/gif", "image/svg+xml"):
        if kind in data:
            image = str(data[kind])
            encoded = b64encode(image.encode()).decode() if "svg" in kind else escape(image)
            return f'<img alt="{safe(plain)}" src="data:{kind};base64,{encoded}">'
    plain = str(data.get("text/markdown", plain))
    return f"<pre>{safe(uncoloured(plain).rstrip())}</pre>" if plain.strip() else ""
