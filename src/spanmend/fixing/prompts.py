"""Prompts, from templates that the operator can override."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import file_digest
from spanmend.fixing.notation import Notation
from spanmend.models.exchange import Message
from spanmend.proposers.protocol import Span
from spanmend.records.explanation import WHOLE_CHECK, Explanation, FileCause
from spanmend.records.trail import Tried
from spanmend.text import clip, fenced

_BUILT_IN = Path(__file__).with_name("templates")
_NAMES = tuple(
    f"{name}.jinja"
    for name in (
        "system",
        "request",
        "agent",
        "observation",
        "state",
        "questions",
        "pick",
        "conversation",
    )
)
_TASK_LENGTH, _OUTPUT_LENGTH, _STEPS_EACH_SIDE = 4000, 1600, 3
_MOST_EVIDENCE = 3


def clip_output(text: str | None) -> str:
    return clip(text or "", _OUTPUT_LENGTH)


def describe_step(
    case: Case, replayed: Sequence[Observation], index: int, length: int
) -> dict[str, Any]:
    """Describe a step as recorded where possible, so that a first request is always the same."""
    step = case.steps[index]
    seen = replayed[index] if index < len(replayed) else None
    exit_code, timed_out, output = step.exit_code, step.timed_out, step.output
    if seen and exit_code is None and not timed_out:
        exit_code, timed_out = seen.exit_code, seen.timed_out
    if seen and output is None:
        output = seen.output
    shown = clip(output or "", length) if length else ""
    return {"number": index + 1, "exit_code": exit_code, "timed_out": timed_out, "output": shown}


def describe_evidence(found: Explanation, check_output: bool) -> dict[str, Any] | None:
    """The tests' names and messages are the check's output, which the operator must allow."""

    def named(tests: Sequence[str]) -> list[str]:
        return [test for test in tests if check_output and test != WHOLE_CHECK][:_MOST_EVIDENCE]

    said = found.messages if check_output else {}
    parts: dict[str, list[Any]] = {
        "broke": [{"step": each.step, "tests": named(each.tests)} for each in found.broke],
        "harmful_steps": [step for each in found.call_causes for step in each.steps],
        "lines": [
            {"path": each.path, "line": each.line, "steps": each.steps, "diff": _as_made(each)}
            for each in found.file_causes
        ],
        "failing": [
            {"test": "" if test == WHOLE_CHECK else test, "message": clip_output(said.get(test))}
            for test in {**said, **dict.fromkeys(named(found.failing))}
        ],
    }
    return {name: e[:_MOST_EVIDENCE] for name, e in parts.items()} if any(parts.values()) else None


def _as_made(cause: FileCause) -> str:
    """Show the change as the agent made it, which is the reverse of what mends it."""
    sides = ((" ", cause.above), ("-", cause.added), ("+", cause.removed), (" ", cause.below))
    return clip_output("\n".join(mark + line for mark, text in sides for line in text.splitlines()))


class Templates:
    def __init__(self, folder: str = "") -> None:
        """A file in `folder` takes the place of the built-in one of its name."""
        own = Path(folder)
        if folder and not any((own / name).is_file() for name in _NAMES):
            raise InputError(f"prompts: {own} holds none of {', '.join(_NAMES)}")
        self._paths = {
            name: own / name if folder and (own / name).is_file() else _BUILT_IN / name
            for name in _NAMES
        }
        self._templates = {name: self._compile(path) for name, path in self._paths.items()}

    def digests(self) -> dict[str, str]:
        return {name: file_digest(path) for name, path in self._paths.items()}

    def render(self, variables: dict[str, Any]) -> tuple[Message, Message]:
        system, request = (self.render_one(name, variables) for name in _NAMES[:2])
        return Message(role="system", content=system), Message(role="user", content=request)

    def render_one(self, name: str, variables: dict[str, Any]) -> str:
        try:
            return self._templates[name].render(variables).strip()
        except jinja2.TemplateError as error:
            raise InputError(f"{self._paths[name]}: {error}") from None

    @staticmethod
    def _compile(path: Path) -> jinja2.Template:
        environment = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters.update(fenced=fenced, as_json=partial(json.dumps, ensure_ascii=False))
        try:
            # UTF-16 without a byte-order mark is often valid UTF-8, with NULs in it.
            if "\0" in (source := path.read_text("utf-8-sig")):
                raise UnicodeError
            return environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.message}") from None
        except UnicodeError:
            raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


@dataclass(frozen=True)
class Prompter:
    templates: Templates
    case: Case
    replayed: Sequence[Observation]
    notation: Notation
    instructions: str
    feedback: bool
    check_output: bool
    evidence: Explanation | None
    """What execution has shown. It must have been found with no reference."""

    def messages(
        self, span: Span, most: int, trail: Sequence[Tried], repeats: int
    ) -> tuple[Message, Message]:
        """With an empty trail, nothing here depends on how many attempts may follow."""
        before, own, after = span.split(tuple(range(len(self.case.steps))))
        return self.templates.render(
            {
                "language": self.notation.language,
                "instructions": self.instructions,
                "task": clip(self.case.task or "", _TASK_LENGTH),
                "before": [self._step(index) for index in before[-_STEPS_EACH_SIDE:]],
                "span": [self._step(index) for index in own],
                "after": [self._step(index) for index in after[:_STEPS_EACH_SIDE]],
                "evidence": self.evidence and describe_evidence(self.evidence, self.check_output),
                "start": span.start,
                "most": most,
                "attempts": [self._attempt(tried) for tried in trail] if self.feedback else [],
                "repeats": repeats if self.feedback else 0,
            }
        )

    def _step(self, index: int) -> dict[str, Any]:
        action = self.notation.write(self.case.steps[index].action)
        return {**describe_step(self.case, self.replayed, index, _OUTPUT_LENGTH), "action": action}

    def _attempt(self, tried: Tried) -> dict[str, Any]:
        check = tried.check if self.check_output else None
        return {
            "problem": tried.problem,
            "actions": [
                {
                    "action": self.notation.write(action),
                    "exit_code": seen.exit_code if seen else None,
                    "timed_out": bool(seen and seen.timed_out),
                    "stdout": clip_output(seen.output if seen else None),
                    "stderr": clip_output(seen.stderr if seen else None),
                }
                for action, seen in zip_longest(tried.replacement, tried.seen)
            ],
            "flipped": tried.flipped,
            "check_failed": tried.check is not None,
            "check_output": clip_output(f"{check.reason}\n{check.output}") if check else "",
        }
