"""An environment that takes placeholders and gives placeholders, and runs the real thing."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from spanmend.cases.actions import Action, Actions, Observation, Speaker, ToolCall
from spanmend.cases.case import Case
from spanmend.cases.files import Files
from spanmend.environments.chat import Briefing, briefing_of
from spanmend.environments.dialogue import Conversing, Dialogue, DialogueLine
from spanmend.environments.file_states import Workspace, files_of, start_with, workspace_of
from spanmend.environments.protocol import (
    Environment,
    Inventory,
    Live,
    Planning,
    Snapshot,
    Standing,
    Verdict,
    check_may_vary,
    files_key_of,
    inventory_of,
    is_slow_to_fork,
    knows_writes,
    objection_to,
    only_reads,
    open_environment,
    plan_of,
    shares_its_start,
    standing_of,
    start_shared,
)
from spanmend.environments.tool_calls import (
    BeyondCalls,
    Record,
    beyond_calls,
    record_named_by,
    records_of,
)
from spanmend.errors import EnvironmentFailure
from spanmend.redaction.redactor import Redactor, needs_a_file
from spanmend.redaction.withholding import ask_for, lacking, with_its_files
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.text import last_lines


@contextmanager
def _redacting_failures(redactor: Redactor) -> Iterator[None]:
    try:
        yield
    except EnvironmentFailure as failure:
        raise EnvironmentFailure(redactor.redact(str(failure))) from None


class RedactingEnvironment:
    def __init__(self, case: Case, options: SandboxOptions, redactor: Redactor) -> None:
        """`case` is as stored, with its placeholders."""
        self._redactor = redactor
        self._lacking = lacking(case, redactor)
        with _redacting_failures(redactor), ExitStack() as stack:
            restored = redactor.restore_case(case)
            if self._lacking and needs_a_file(restored):
                raise EnvironmentFailure(f"its steps use a secret of {ask_for(self._lacking)}")
            whole = stack.enter_context(with_its_files(restored, redactor.files))
            self.inner: Environment = stack.enter_context(closing(open_environment(whole, options)))
            self._resources = stack.pop_all()
        self.fidelity = self.inner.fidelity
        self.can_judge = self.inner.can_judge
        self.ran_on = self.inner.ran_on
        self.check_may_vary = check_may_vary(self.inner)
        self.slow_to_fork = is_slow_to_fork(self.inner)
        self.knows_writes = knows_writes(self.inner)
        self.shares_its_start = shares_its_start(self.inner)

    @property
    def warnings(self) -> tuple[str, ...]:
        without = [f"it ran without {ask_for(self._lacking)}"] if self._lacking else []
        return (*map(self._redactor.redact, self.inner.warnings), *without)

    def reference(self) -> Actions:
        with _redacting_failures(self._redactor):
            return self._redactor.redact_actions(self.inner.reference())

    def instructions(self) -> str:
        return self._redactor.redact(self.inner.instructions())

    def briefing(self) -> Briefing:
        with _redacting_failures(self._redactor):
            return self._redactor.redact_model(briefing_of(self.inner))

    def beyond_repair(self) -> str | None:
        """Of an output that the reason quotes only the end is kept. It is cut after it is redacted,
        since a part of a secret would not be recognised."""
        with _redacting_failures(self._redactor):
            reason = self.inner.beyond_repair() or ""
        first, _, output = self._redactor.redact_output(reason).partition("\n")
        return f"{first} {last_lines(output)}".strip() or None

    def only_reads(self, action: Action) -> bool:
        return only_reads(self.inner, action)

    def record_named_by(self, call: ToolCall) -> str | None:
        return record_named_by(self.inner, call)

    def beyond_calls(self) -> BeyondCalls | None:
        return beyond_calls(self.inner)

    def objection(self, passed: Verdict, recorded: Verdict | None) -> str | None:
        with _redacting_failures(self._redactor):
            return (why := objection_to(self.inner, passed, recorded)) and self._redactor.redact(
                why
            )

    def dialogue(self) -> "RedactingDialogue | None":
        if isinstance(self.inner, Conversing):
            with _redacting_failures(self._redactor):
                return RedactingDialogue(self.inner.dialogue(), self._redactor)
        return None

    def has_planner(self) -> bool:
        with closing(self.start()) as live:
            return isinstance(live.inner, Planning)

    def start(self, *, confirming: bool = False) -> "RedactingLive":
        with _redacting_failures(self._redactor):
            return RedactingLive(self.inner.start(confirming=confirming), self._redactor)

    def start_shared(self) -> "RedactingLive":
        with _redacting_failures(self._redactor):
            return RedactingLive(start_shared(self.inner), self._redactor)

    def workspace(self) -> Workspace | None:
        """Files are real. Of all that is found in them, only an explanation is stored."""
        return workspace_of(self.inner)

    def start_with(self, files: Files) -> "RedactingLive":
        with _redacting_failures(self._redactor):
            return RedactingLive(start_with(self.inner, files), self._redactor)

    def close(self) -> None:
        self._resources.close()


class RedactingDialogue:
    def __init__(self, inner: Dialogue, redactor: Redactor) -> None:
        self._inner, self._redact = inner, redactor.redact
        self.recorded = [
            turn.model_copy(update={"text": self._redact(turn.text)}) for turn in inner.recorded
        ]
        self.greeting, self.farewell = inner.greeting, inner.farewell
        self.tools, self.ends = inner.tools, inner.ends

    def view(self, speaker: Speaker, heard: list[DialogueLine]) -> tuple[str, list[DialogueLine]]:
        instructions, lines = self._inner.view(speaker, heard)
        return self._redact(instructions), lines


@dataclass(frozen=True)
class RedactingLive:
    inner: Live
    redactor: Redactor

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        with _redacting_failures(self.redactor):
            seen = self.inner.step(self.redactor.restore_action(action), apart=apart)
        redact = self.redactor.redact_output
        return seen.model_copy(
            update={"output": redact(seen.output), "stderr": seen.stderr and redact(seen.stderr)}
        )

    def judge(self) -> Verdict:
        with _redacting_failures(self.redactor):
            verdict = self.inner.judge()
        redact = self.redactor.redact_output
        texts = {
            "output": redact(verdict.output),
            "reason": redact(verdict.reason),
            "tests": {redact(name): result for name, result in verdict.tests.items()},
            "changed_tests": {redact(path): how for path, how in verdict.changed_tests.items()},
            "needs_changed_tests": (*map(redact, verdict.needs_changed_tests),),
            "unmet": (*map(redact, verdict.unmet),),
            "messages": {redact(name): redact(said) for name, said in verdict.messages.items()},
            "lacks": verdict.lacks and redact(verdict.lacks),
        }
        return verdict.model_copy(update=texts)

    def differences(self) -> tuple[str, ...] | None:
        with _redacting_failures(self.redactor):
            found = self.inner.differences()
        return found and tuple(map(self.redactor.redact, found))

    def inventory(self) -> Inventory | None:
        """Its paths are real: they are many, so the caller redacts the few that it keeps."""
        return inventory_of(self.inner)

    def watch_writes(self) -> None:
        with _redacting_failures(self.redactor):
            files_of(self.inner).watch_writes()

    def writes(self) -> Files:
        with _redacting_failures(self.redactor):
            return files_of(self.inner).writes()

    def read(self, paths: Collection[str]) -> Files:
        with _redacting_failures(self.redactor):
            return files_of(self.inner).read(paths)

    def text_of(self, path: str) -> str:
        with _redacting_failures(self.redactor):
            return files_of(self.inner).text_of(path)

    def write(self, files: Files) -> None:
        with _redacting_failures(self.redactor):
            files_of(self.inner).write(files)

    def is_at_rest(self) -> bool:
        with _redacting_failures(self.redactor):
            return files_of(self.inner).is_at_rest()

    def records(self) -> Mapping[str, Record] | None:
        """They are real. Of all that is found in them, only an explanation is stored."""
        with _redacting_failures(self.redactor):
            return records_of(self.inner)

    def standing(self) -> Standing:
        with _redacting_failures(self.redactor):
            return standing_of(self.inner)

    def plan(self) -> Actions:
        with _redacting_failures(self.redactor):
            return self.redactor.redact_actions(plan_of(self.inner))

    def files_key(self) -> str | None:
        with _redacting_failures(self.redactor):
            return files_key_of(self.inner)

    def state_key(self) -> str | None:
        return self.inner.state_key()

    def snapshot(self) -> "RedactingSnapshot | None":
        return RedactingSnapshot(inner, self.redactor) if (inner := self.inner.snapshot()) else None

    def close(self) -> None:
        self.inner.close()


@dataclass(frozen=True)
class RedactingSnapshot:
    inner: Snapshot
    redactor: Redactor

    @property
    def size(self) -> int:
        return self.inner.size

    def fork(self) -> RedactingLive:
        return RedactingLive(self.inner.fork(), self.redactor)

    def close(self) -> None:
        self.inner.close()
