"""The buttons under the static text. A click records first, and only then shows."""

import threading
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as w

from nbflow.core.words import printable
from nbflow.widgets.bridge import isolate

Click = Callable[[str], str]  # takes the comment; returns what to tell the person


class Settled(Exception):
    """A click was refused, and no other click on this card can succeed."""


def _button(label: str, style: str = "") -> Any:
    button = w.Button(description=label, button_style=style)
    isolate(button)
    return button


class Choices:
    """A row of buttons of which one may be clicked, with a line for what came of it."""

    def __init__(self, choices: list[tuple[str, str, Click]], tone: str, comment: bool) -> None:
        self._once = threading.Lock()  # under ipykernel 7 clicks arrive on other threads
        self._done = False
        self._comment = w.Text(placeholder="Comment (optional)")
        isolate(self._comment)
        self._message = w.HTML()
        buttons = [_button(label, style) for label, style, _ in choices]
        for button, (_, _, click) in zip(buttons, choices, strict=True):
            button.on_click(lambda _, click=click: self._clicked(click))
        self._inputs = [*([self._comment] if comment else []), w.HBox(buttons)]
        self.widget = w.VBox(self._inputs, _dom_classes=["nbflow-controls", f"nbflow-{tone}"])

    def retone(self, tone: str) -> None:
        self.widget._dom_classes = ["nbflow-controls", f"nbflow-{tone}"]

    def _clicked(self, click: Click) -> None:
        with self._once:
            if self._done:
                return
            try:
                self._message.value = escape(click(self._comment.value))
                self._done = True
            except Exception as error:  # the front end would lose it
                text = escape(printable(str(error)))
                self._message.value = f'<span class="nbflow-error" role="alert">{text}</span>'
                self._done = isinstance(error, Settled)
            self.widget.children = [*([] if self._done else self._inputs), self._message]


def link(label: str, confirm: str | None, click: Callable[[], str]) -> Any:
    """A quiet button. With `confirm`, it takes a second click."""
    button = _button(label)
    button.add_class("nbflow-link")

    def clicked(_: Any) -> None:
        if button.disabled:
            return
        if confirm and button.description == label:
            button.description = confirm
            return
        try:
            button.description, button.disabled = click(), True
        except Exception as error:
            button.description = button.tooltip = printable(str(error), lines=False)

    button.on_click(clicked)
    return button
