"""What pytest loads in every run, so it imports nothing of nbflow until a test asks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from nbflow.testing.workflows import Workflows


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("nbflow").addoption(
        "--nbflow-restarts",
        action="store_true",
        help="run each workflow a second time, restarting after every step, and compare",
    )


@pytest.fixture
def workflows(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    monkeypatch: pytest.MonkeyPatch,
) -> Iterator["Workflows"]:
    """Runs notebooks and function workflows on a temporary journal, with a clock that skips."""
    from nbflow.testing.workflows import Workflows
    from nbflow.testing.world import World

    root = tmp_path_factory.mktemp("nbflow")
    world = World(root / "straight")
    monkeypatch.setenv("NBFLOW_JOURNAL", world.location)
    with world.entered():
        yield Workflows(
            world,
            World(root / "restarted"),
            restarts=request.config.getoption("--nbflow-restarts"),
            module=request.module,
            tell=lambda text: request.node.add_report_section("call", "nbflow", text),
        )
