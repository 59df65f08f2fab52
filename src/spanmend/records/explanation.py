"""An explanation: which tests fail, which steps broke them, and a least set of causes."""

import re
from typing import Literal

from pydantic import Field, JsonValue

from spanmend.base import Model
from spanmend.cases.actions import Action, Actions, Speaker

WHOLE_CHECK = "check"
"""The one test of a check that has no parts."""

ExplanationKind = Literal[
    "changed_its_tests",
    "unexplained",
    "broke_its_success",
    "regression",
    "wrong_edit",
    "no_edit",
    "incomplete",
    "wrong_place",
    "stopped_early",
    "not_said",
    "wrong_argument",
    "wrong_action",
    "extra_call",
    "missing_call",
]
CauseKind = Literal["harmful", "wrong", "missing"]
TargetKind = Literal["earlier_state", "reference", "donor"]
FileChange = Literal["lines", "create", "delete", "replace", "mode"]


class Broke(Model):
    """These tests passed before this step, and never again."""

    step: int
    tests: tuple[str, ...]
    noticed_at: int | None
    """The first step from this one on whose recorded output shows one of them failing."""


class Edit(Model):
    line: int
    steps: tuple[int, ...]


class FileCause(Model):
    kind: CauseKind
    target: TargetKind
    path: str
    """Relative to the workdir, or absolute if it lies outside."""
    line: int
    """In the end state. Where nothing is removed, the new lines go before this one."""
    removed: str
    added: str
    steps: tuple[int, ...]
    """Those that last wrote these lines, or removed them."""
    seen_at: int | None
    """The first step whose recorded output showed these lines."""
    change: FileChange = "lines"
    """What mends it. `replace` is for a binary file, a very large one, or a link."""
    above: str = ""
    below: str = ""
    """The lines around it."""
    within: str | None = None
    """The class and the function, as far as the lines above show them."""
    first_written_by: tuple[int, ...] = ()
    """If `steps` only brought back an earlier version of the file, the steps that wrote that."""
    nearest_edit: Edit | None = None
    """For a place that the agent left alone, in a file that it did change."""
    renamed_to: str | None = None
    withheld: bool = False
    """The file holds a secret, so none of its lines are stored."""


class Changed(Model):
    """A value as it was, and as it needed to be."""

    was: JsonValue
    needed: JsonValue
    absent: Literal["was", "needed"] | None = Field(None, exclude_if=lambda side: side is None)
    """The side on which there is no such argument at all. Its value is then null."""


class Origin(Model):
    """Where a wrong value first appears: in a turn of the user's, or in a step's output."""

    argument: str
    value: JsonValue
    turn: int | None
    step: int | None


class CallCause(Model):
    kind: CauseKind
    target: TargetKind
    tool: str | None = None
    """None for an action that is no tool call."""
    verb: str | None = None
    """The first word of such an action."""
    caller: Speaker = "assistant"
    steps: tuple[int, ...]
    """The recorded step, unless the call is missing."""
    call: Action | None = None
    """The call as it is needed, unless it is to be dropped."""
    arguments: dict[str, Changed] = Field(default_factory=dict)
    """Those that must change, by their paths, such as `flights[1].date`."""
    refusal: str | None = None
    before: int | None = None
    """The step after which adding the missing call no longer works. None if it works at the end."""
    seen_at: int | None = None
    """The first step whose output held the needed values. From here on, all is only read."""
    tried_instead: int | None = None
    """A step that called another writing tool on the same record."""
    came_from: Origin | None = None
    never_shown: tuple[JsonValue, ...] = ()
    """Needed values that appear nowhere in what the agent was told or shown."""

    @property
    def argument_names(self) -> list[str]:
        """A path inside a nested value counts for the argument that holds it."""
        return [re.split(r"[.\[]", path)[0] for path in self.arguments]


class State(Model):
    """One state of the timeline. It lasts until the next one."""

    after: int
    """The step that led to it. 0 is the start state."""
    known: Literal["judged", "guessed", "unjudged"]
    """A guessed state was not run. It differs only in scratch files from one that was."""
    passed: bool
    passing: tuple[str, ...]
    """Those of the explanation's failing tests that pass in it."""


class Explanation(Model):
    kind: ExplanationKind
    failing: tuple[str, ...] = ()
    broke: tuple[Broke, ...] = ()
    signature: str = ""
    """What went wrong, in a form that is equal for like failures."""
    causes: tuple[FileCause | CallCause, ...] = ()
    mends: tuple[str, ...] = ()
    also_breaks: tuple[str, ...] = ()
    complete: bool = False
    """With the causes changed, the whole check passes."""
    checks_run: int = 0
    """How many distinct states were judged."""
    least: bool = True
    """False if a cap, or a check with no verdict, left it open whether each cause is needed."""
    reason: str | None = None
    """Why there is no cause, or why the set is not shown to be least."""
    gained: tuple[str, ...] = ()
    """Tests that failed on the start state, and pass at the end."""
    flaky: tuple[str, ...] = ()
    """Tests that gave both results on one state. They were set aside."""
    solved_after: tuple[int, int] | None = None
    """The first and the last step of the latest stretch in which every test passed."""
    tests: int = 1
    """How many tests count."""
    timeline: tuple[State, ...] = ()
    wrote: tuple[int, ...] = ()
    """The steps that changed the state, if that is known. A cache, such as bytecode, is no part."""
    messages: dict[str, str] = Field(default_factory=dict)
    """What the first of the failing tests said."""
    seen_failing_at: int | None = None
    """The first step whose recorded output shows one of the failing tests failing."""
    changed: tuple[str, ...] = ()
    """The first of the start state's files that the agent left changed."""
    made: tuple[str, ...] = ()
    """The first of the new files that it left in the workdir."""
    not_run: str | None = None
    """What the check said, if it stopped before it came to the failing tests."""
    needs_changed_tests: tuple[str, ...] = ()
    """With the causes changed the check passes, but not once these files are put back too."""
    records: dict[str, Changed] = Field(default_factory=dict)
    """The first places in the environment's records that the causes leave wrong."""
    carried: dict[int, Action] = Field(default_factory=dict)
    """Calls that are no causes, with the ids that their tools make once the causes are changed."""
    outside_steps: tuple[int, ...] = Field((), exclude_if=lambda steps: not steps)
    """Those of the blamed steps whose author is not the agent."""
    donor: str | None = None
    re_executable: bool = True
    """False if a secret had to be taken out of the change."""

    @property
    def file_causes(self) -> tuple[FileCause, ...]:
        return tuple(each for each in self.causes if isinstance(each, FileCause))

    @property
    def call_causes(self) -> tuple[CallCause, ...]:
        return tuple(each for each in self.causes if isinstance(each, CallCause))

    @property
    def blamed_steps(self) -> set[int]:
        return {*(e.step for e in self.broke), *(n for cause in self.causes for n in cause.steps)}

    @property
    def blames_a_step(self) -> bool:
        return bool(self.broke or self.solved_after) or any(
            cause.kind != "missing" for cause in self.causes
        )


def mended_run(recorded: Actions, explanation: Explanation) -> list[tuple[int | None, Action]]:
    """Give a run's actions with the causes changed, each with its recorded step, if any."""
    causes = explanation.call_causes
    edited = {**explanation.carried, **{each.steps[0]: each.call for each in causes if each.steps}}
    added = [(cause.before or len(recorded) + 1, cause.call) for cause in causes if not cause.steps]
    run: list[tuple[int | None, Action | None]] = []
    for step, action in enumerate((*recorded, None), 1):
        run += [(None, call) for place, call in added if place == step]
        run.append((step, edited.get(step, action)))
    return [(step, action) for step, action in run if action]
