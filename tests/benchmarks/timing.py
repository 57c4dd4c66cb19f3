"""What the benchmarks share."""

import statistics
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path

BIN = Path(sys.executable).parent


def command(program, *words, cwd, ok=(0,)):
    """Seconds from the start of a process to its end."""
    began = time.perf_counter()
    done = subprocess.run([BIN / program, *map(str, words)], cwd=cwd, capture_output=True)
    assert done.returncode in ok, done.stderr.decode()
    return time.perf_counter() - began


def medians(work, rounds=5):
    """Takes turns, so that a noisy moment hits every side alike."""
    times = [[each() for each in work.values()] for _ in range(rounds)]
    return dict(zip(work, map(statistics.median, zip(*times, strict=True)), strict=True))


def table(headings, rows):
    for row in chain([headings, ["---"] * len(headings)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
