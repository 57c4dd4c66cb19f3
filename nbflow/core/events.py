"""Everything that can happen to a run. These classes are the journal's format.

A run is a list of events, numbered from 1. A field may be added if it has a default; any
other change needs a new format version and a migration.
"""

from typing import Any, Literal

from msgspec import Raw, Struct

# What an effect depends on: a digest by label. A variable's label is its name.
Fingerprint = dict[str, str]
CODE = "<code>"

Action = Literal["approve", "reject"]
Ending = Literal["completed", "failed", "timed_out", "cancelled", "unknown"]
Reason = Literal["changed", "unknown", "renamed", "drift", "tampered", "unavailable", "failed"]

NOTHING = Raw(b"null")


class Failure(Struct, frozen=True, omit_defaults=True):
    """An exception as text, readable by a process that lacks its class."""

    type: str
    message: str
    traceback: str = ""


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=str.lower):
    at: float  # seconds since the epoch


class Created(Event, frozen=True):
    workflow: str
    version: str
    key: str
    key_inputs: dict[str, Any]
    nonce: str  # makes idempotency keys unique across journals
    by: str
    drifted_from: str | None = None
    forked_from: str | None = None


class Opened(Event, frozen=True):
    """A pass began with other inputs or another source than the last one."""

    inputs: dict[str, Any]
    given: dict[str, str] = {}  # inputs set from outside, with a digest of their declarations
    computed: list[str] = []  # inputs whose defaults are not literals
    path: str | None = None
    source: str | None = None  # the blob that holds the notebook


class Started(Event, frozen=True):
    """An attempt at a task is about to begin."""

    effect: str
    fingerprint: Fingerprint
    kind: str = "step"
    pure: bool = False
    retries: int = 0
    retry: int = 0  # how many of those retries are used, with this attempt
    code: str = ""
    condition: Fingerprint = {}  # of an `--if` that was true
    behind: list[str] = []  # the approvals that it stands behind


class Settled(Event, frozen=True):
    """The open attempt at a task ended."""

    effect: str
    ending: Ending = "completed"
    values: dict[str, str] = {}  # a digest for each variable that it left
    record: Raw = NOTHING  # what a replay needs; opaque to the core
    blobs: dict[str, list[str]] = {}  # the files that the record names, by variable
    failure: Failure | None = None


class Skipped(Event, frozen=True):
    """A step's condition was false."""

    effect: str
    condition: Fingerprint


class Requested(Event, frozen=True):
    """A wait began. It voids any earlier request of the same effect."""

    effect: str
    request: str
    fingerprint: Fingerprint
    kind: str = "approval"
    title: str = ""
    deadline: float | None = None
    code: str = ""
    gate: bool = False  # an approval cell, which holds the steps behind it
    why: str = ""  # what changed, if this was asked before
    replaces: str | None = None  # the approval cell's earlier name
    after: dict[str, str] = {}  # the result digest of each step that comes first
    covers: dict[str, str] = {}  # the digest of each variable that it vouches for
    record: Raw = NOTHING
    blobs: dict[str, list[str]] = {}


class Answered(Event, frozen=True):
    request: str
    action: Action
    by: str
    comment: str = ""
    scripted: bool = False


class Closed(Event, frozen=True):
    """A wait ended without an answer."""

    request: str
    state: Literal["timed_out", "cancelled", "skipped"]
    by: str | None = None


class Stopped(Event, frozen=True):
    """The run cannot go on without a person."""

    reason: Reason
    message: str
    effect: str | None = None
    fingerprint: Fingerprint | None = None  # what was found, which Keep accepts
    code: str = ""  # the code that was found
    other: str | None = None  # the step, run or approval that the reason refers to
    failure: Failure | None = None


class Cleared(Event, frozen=True):
    """A pass met this effect, and whatever was noted against it no longer holds."""

    effect: str | None = None
    fingerprint: Fingerprint | None = None  # accepted by an earlier Keep


class Redo(Event, frozen=True):
    effect: str
    by: str


class Keep(Event, frozen=True):
    effect: str
    by: str


class Completed(Event, frozen=True):
    result: str  # canonical JSON
    digest: str


class Cancelled(Event, frozen=True):
    by: str


class Pruned(Event, frozen=True):
    """The run gave up its value files. Its events stay, so nothing repeats."""

    by: str


AnyEvent = (
    Created
    | Opened
    | Started
    | Settled
    | Skipped
    | Requested
    | Answered
    | Closed
    | Stopped
    | Cleared
    | Redo
    | Keep
    | Completed
    | Cancelled
    | Pruned
)
