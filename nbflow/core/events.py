"""Everything that can happen to a run. These classes are the journal's format.

A run is a list of events, numbered from 1. A field may be added if it has a default; any
other change needs a new format version and a migration.
"""

from typing import Any, Literal

from msgspec import Raw, Struct, field

# What an effect depends on: a digest by label. A variable's label is its name.
Fingerprint = dict[str, str]
CODE = "<code>"
# The content of files by name: a blob's key, or None where there is no file.
Versions = dict[str, str | None]

Action = Literal["approve", "reject"]
Ending = Literal["completed", "failed", "timed_out", "cancelled", "unknown"]
Reason = Literal[
    "failed",
    "rejected",
    # The rest need attention.
    "changed",
    "unknown",
    "renamed",
    "arguments",
    "drift",
    "tampered",
    "unavailable",
    "missing",
    "files",
]

NOTHING = Raw(b"null")


class Failure(Struct, frozen=True, omit_defaults=True):
    """An exception as text, readable by a process that lacks its class."""

    type: str
    message: str
    traceback: str = ""


class Files(Struct, frozen=True, omit_defaults=True):
    """What a completed attempt did with the run's files."""

    saw: Versions = {}  # each name that it used, as it was before
    wrote: Versions = {}
    found: Versions = {}  # in the real folder, at the run's first look
    origin: Versions = {}  # stored copies of the real files that it replaced
    outdates: dict[str, list[str]] = {}  # later steps, with the files of theirs that it changed
    depth: dict[str, int] = {}  # of each write: one more than of those that it built on


class Exchange(Struct, frozen=True, omit_defaults=True):
    """One request to a model, or one call of a tool or coding agent, as people read it."""

    lines: list[tuple[str, str]] = []  # a role and its text
    model: str = ""  # only if one answered, and so was paid
    input_tokens: int = 0
    output_tokens: int = 0


class Terms(Struct, frozen=True, omit_defaults=True):
    """How an approval is described, and who has to give it."""

    description: str = ""
    priority: str = ""
    classification: str = ""
    tags: list[str] = []
    approvers: list[str] = []  # anyone, if it is empty
    quorum: int = 1
    not_requester: bool = False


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
    parent: str | None = None
    tenant: str | None = None
    dry_run: bool = False


class Opened(Event, frozen=True):
    """A pass began with other inputs or another source than the last one."""

    inputs: dict[str, Any]
    given: dict[str, str] = {}  # inputs set from outside, with a digest of their declarations
    computed: list[str] = []  # inputs whose defaults are not literals
    path: str | None = None
    source: str | None = None  # the blob that holds the notebook
    module: str | None = None  # only a function workflow has one; its file is `path`
    folder: str | None = None  # its working directory
    headless: bool = False  # nobody is at the keyboard, so a worker may finish the pass
    home: str | None = None  # what `files_dir` is relative to; the first pass settles it
    files_dir: str | None = None
    files: Literal["promote", "discard"] | None = None


class Started(Event, frozen=True):
    """An attempt at a task is about to begin."""

    effect: str
    fingerprint: Fingerprint
    kind: str = "step"
    pure: bool = False
    retries: int = 0
    retry: int = 0  # how many of those retries are used, with this attempt
    code: str = ""
    condition: Fingerprint | None = None  # of an `--if` that was true
    loops: str = ""  # the iteration of each loop around it
    behind: tuple[str, ...] = ()  # the approvals that it stands behind


class Settled(Event, frozen=True):
    """The open attempt at a task ended."""

    effect: str
    ending: Ending = "completed"
    values: dict[str, str] = {}  # a digest for each variable that it left
    record: Raw = NOTHING  # what a replay needs; opaque to the core
    blobs: dict[str, list[str]] = {}  # the files that the record names, by variable
    delta: dict[str, str] | None = None  # what it changes in the run's state, as JSON
    failure: Failure | None = None
    files: Files | None = None
    exchanges: list[Exchange] | None = None


class Caught(Event, frozen=True):
    """Flow code went past this task's failure, so every later pass must meet the same."""

    effect: str


class Dropped(Event, frozen=True):
    """A task was cancelled. If it is running, it may go on to its end."""

    effect: str
    by: str | None = None


class Raced(Event, frozen=True):
    """A race began, or was won."""

    effect: str
    members: list[str]
    winner: str | None = None


class Logged(Event, frozen=True):
    effect: str
    message: str


class Skipped(Event, frozen=True):
    """A step's condition was false, or a dry run left it out."""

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
    terms: Terms = field(default_factory=Terms)
    by: str = ""  # who was at the keyboard, if anyone
    gate: bool = False  # an approval cell, which holds the steps behind it
    loops: str = ""
    topic: str = ""  # an event's mailbox
    correlate: str | None = None
    schema: dict[str, Any] = {}  # of the form, or of the event's data
    child: str | None = None
    why: str = ""  # what changed, if this was asked before
    replaces: str | None = None  # the approval cell's earlier name
    after: dict[str, str] = {}  # the result digest of each step that comes first
    covers: dict[str, str] = {}  # the digest of each variable that it vouches for
    files: Files | None = None  # the run's files that its evidence used
    record: Raw = NOTHING
    blobs: dict[str, list[str]] = {}


class Answered(Event, frozen=True):
    request: str
    action: Action
    by: str
    comment: str = ""
    payload: dict[str, Any] = {}
    scripted: bool = False


class Denied(Event, frozen=True, tag="permission-denied"):
    by: str
    action: str
    resource: str
    reason: str


class Notified(Event, frozen=True):
    """People are being told of a request, or that has failed."""

    request: str
    occasion: Literal["new", "deadline"]
    error: str = ""


class Closed(Event, frozen=True):
    """A wait ended in another way than by an answer."""

    request: str
    state: Literal["completed", "failed", "timed_out", "cancelled", "skipped", "void"]
    by: str | None = None
    data: str = "null"  # an event's data or a child's result, as JSON
    message: str = ""  # the event's id
    failure: Failure | None = None


class SetAside(Event, frozen=True):
    """An event did not fit its wait's schema."""

    effect: str
    message: str
    problem: str


class Paused(Event, frozen=True):
    """A pass suspended, having taken this many ended waits into account."""

    seen: int


class Sent(Event, frozen=True):
    """In a mailbox: an event arrived."""

    message: str
    data: str
    by: str


class Claimed(Event, frozen=True):
    """In a mailbox: a request took this event, or gave it back."""

    message: str
    request: str | None = None


class Stopped(Event, frozen=True):
    """The run cannot go on without a person."""

    reason: Reason
    message: str
    effect: str | None = None
    fingerprint: Fingerprint | None = None  # what was found, which Keep accepts
    code: str = ""  # the code that was found
    others: list[str] = []  # the steps, run or approval that the reason refers to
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


class Promoting(Event, frozen=True):
    """With a completion: these files are to reach the real folder."""

    files: Versions
    found: Versions = {}  # these two as in `Files`, for what was written outside a step
    origin: Versions = {}
    blobs: dict[str, list[str]] = {}


class Promoted(Event, frozen=True):
    """These files are in the real folder."""

    files: Versions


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
    | Caught
    | Dropped
    | Raced
    | Logged
    | Skipped
    | SetAside
    | Paused
    | Sent
    | Claimed
    | Requested
    | Answered
    | Denied
    | Notified
    | Closed
    | Stopped
    | Cleared
    | Redo
    | Keep
    | Completed
    | Promoting
    | Promoted
    | Cancelled
    | Pruned
)
