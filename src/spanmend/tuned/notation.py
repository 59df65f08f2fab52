"""How a run and its repair are written for a tuned model, and how its answer is read.

    v3 = save(table=v1)          a tool call
    4 $ make test                a command of one line
    5 {"kind": "edit", ...}      any other action, as a case file has it

Tools give back ids that no model can foresee, so a replacement of several dependent calls could
not be written in one reply. `v1` therefore stands for the id with which action 1's output begins,
and is resolved as the actions run.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue, TypeAdapter

from spanmend.cases.actions import Action, Actions, Command, Observation, ToolCall
from spanmend.proposers.protocol import Span
from spanmend.text import clip

_ACTION: TypeAdapter[Action] = TypeAdapter(Action)
_ID = re.compile(r"[A-Za-z]+_\w+(?= |\Z)")
_HEADING = re.compile(r"start ([0-9]{1,6}), length ([0-9]{1,6})")
_CALL = re.compile(r"v([0-9]{1,6}) = (user: )?([\w.-]+)\((.*)\)")
_OTHER = re.compile(r"([0-9]{1,6}) (?:\$ (.+)|(.+))")
_NAME = re.compile(r"(\w+)=(?:v([0-9]{1,6}))?")


class Unreadable(ValueError):
    """The answer is not in the notation, or names steps that the run does not have."""


class Unresolved(ValueError):
    """A reference names no action that gave back an id."""


@dataclass(frozen=True)
class Written:
    """An action, of which some arguments may be references."""

    number: int
    action: Action
    references: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ProposedRepair:
    span: Span
    replacement: tuple[Written, ...]

    def resolve(self, recorded: Actions, step: Callable[[Action], Observation]) -> Actions:
        """Runs the prefix and the replacement through `step`, and gives the latter as it ran."""
        prefix = enumerate(self.span.split(recorded)[0], 1)
        ids = {number: _id_in(action, step(action)) for number, action in prefix}
        resolved = []
        for written in self.replacement:
            resolved.append(action := _with_ids(written, ids))
            ids[written.number] = _id_in(action, step(action))
        return tuple(resolved)


def write_run(actions: Actions, seen: Sequence[Observation], output_chars: int) -> str:
    lines = []
    for line, action, observation in zip(_lines(actions, seen), actions, seen, strict=True):
        output = observation.output.removeprefix(_id_in(action, observation) or "").strip(" ")
        if observation.exit_code != 0:
            ending = "timed out" if observation.timed_out else f"exit {observation.exit_code}"
            output = f"{ending}: {output}"
        lines += [line, *(f"# {each}" for each in clip(output, output_chars).splitlines())]
    return "\n".join(lines)


def write_answer(span: Span, actions: Actions, seen: Sequence[Observation]) -> str:
    """`actions` are the prefix and the replacement, and `seen` is what they gave back."""
    replacement = list(_lines(actions, seen))[span.start - 1 :]
    return "\n".join([write_span(span), *replacement])


def write_span(span: Span) -> str:
    return f"start {span.start}, length {span.length}"


def read_answer(text: str, steps: int) -> ProposedRepair:
    lines = (line.removesuffix("\r") for line in text.lstrip().split("\n"))
    # Untuned models fence their answers, and copy the outputs' lines.
    heading, *rest = [each for each in lines if each.strip() and each[0] not in "`#"] or [""]
    if not (found := _HEADING.fullmatch(heading.strip())):
        raise Unreadable("it does not begin with `start N, length N`")
    span = Span(int(found[1]), int(found[2]))
    if not 1 <= span.start <= steps - span.length + 1:
        raise Unreadable(f"the run has {steps} steps, so it has no such span")
    return ProposedRepair(span, tuple(map(_read_line, rest)))


def _id_in(action: Action, seen: Observation) -> str | None:
    found = isinstance(action, ToolCall) and seen.exit_code == 0 and _ID.match(seen.output)
    return found[0] if found else None


def _with_ids(written: Written, ids: Mapping[int, str | None]) -> Action:
    if not isinstance(call := written.action, ToolCall):
        return call
    for number in written.references.values():
        if not ids.get(number):
            raise Unresolved(f"v{number} names no earlier action that gave back an id")
    values = {name: ids[number] for name, number in written.references.items()}
    return ToolCall(name=call.name, arguments={**call.arguments, **values}, caller=call.caller)


def _lines(actions: Actions, seen: Sequence[Observation]) -> Iterator[str]:
    givers: dict[str, int] = {}
    for number, (action, observation) in enumerate(zip(actions, seen, strict=True), 1):
        yield _write_line(number, action, givers)
        if id := _id_in(action, observation):
            givers[id] = number


def _write_line(number: int, action: Action, givers: Mapping[str, int]) -> str:
    def value(given: JsonValue) -> str:
        if isinstance(given, str) and given in givers:
            return f"v{givers[given]}"
        return json.dumps(given, ensure_ascii=False)

    if isinstance(action, ToolCall) and _has_plain_names(action):
        arguments = ", ".join(f"{name}={value(given)}" for name, given in action.arguments.items())
        return f"v{number} = {'user: ' * (action.caller == 'user')}{action.name}({arguments})"
    if isinstance(action, Command) and re.fullmatch(r"[^\r\n]*\S", action.text):
        return f"{number} $ {action.text}"
    return f"{number} {_ACTION.dump_json(action).decode()}"


def _has_plain_names(call: ToolCall) -> bool:
    plain = all(re.fullmatch(r"\w+", name) for name in call.arguments)
    return plain and bool(re.fullmatch(r"[\w.-]+", call.name))


def _read_line(line: str) -> Written:
    try:
        if found := _CALL.fullmatch(line.rstrip()):
            arguments, references = _read_arguments(found[4])
            caller = "user" if found[2] else "assistant"
            call = {"name": found[3], "arguments": arguments, "caller": caller}
            return Written(int(found[1]), ToolCall.model_validate(call), references)
        if found := _OTHER.fullmatch(line):
            action = Command(text=found[2]) if found[2] else _ACTION.validate_json(found[3])
            return Written(int(found[1]), action)
    except (ValueError, RecursionError):
        pass
    raise Unreadable(f"this line is no action: {line[:80]}")


def _read_arguments(text: str) -> tuple[dict[str, JsonValue], dict[str, int]]:
    arguments: dict[str, JsonValue] = {}
    references: dict[str, int] = {}
    while text:
        if not (found := _NAME.match(text)) or found[1] in arguments:
            raise ValueError(text)
        if found[2]:
            arguments[found[1]], references[found[1]], end = None, int(found[2]), found.end()
        else:
            arguments[found[1]], end = json.JSONDecoder().raw_decode(text, found.end())
        if (text := text[end:]) and text[0] != ",":
            raise ValueError(text)
        text = text[1:].lstrip()
    return arguments, references
