"""Whether a correction fits what the agent knew and had said. This is read, and not executed.

A changed run can pass although its call is a guess, or is not what the user has just agreed to.
A model that is trained on it would learn to guess, or to say one thing and do another.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import JsonValue

from spanmend.cases.actions import ToolCall
from spanmend.environments.tool_calls import is_named_as_an_id
from spanmend.explaining.calls.evidence import holds, telling_values
from spanmend.explaining.calls.values import (
    ABSENT,
    Value,
    are_equal,
    differences,
    leaves,
    paths_and_leaves,
    value_at,
)
from spanmend.learning.correction import Correction
from spanmend.learning.transcript import Message

_WITH_A_DIGIT = re.compile(r"[\w.-]*\d(?:[\w.-]*\w)?")


def objection(
    correction: Correction, prompt: Sequence[Message], tools: str, outputs: Sequence[str]
) -> str | None:
    """Say why the chosen calls should not follow this prompt. `outputs` are the recorded run's."""
    earlier = [each.function.arguments for message in prompt for each in message.tool_calls]
    shown = "\n".join((tools, *(each.content for each in prompt), *map(str, leaves([*earlier]))))
    if not all(holds(shown, each) for each in _needed(correction, outputs)):
        return "the right call needs a value that the agent had not been told or shown by then"
    records = [*_records_in(prompt)]
    ours: JsonValue = [each.arguments for each in correction.wrong.calls]
    theirs: JsonValue = [call.arguments for _, call in correction.chosen]
    wrong, _ = _names(ours, theirs, records)
    texts = [each for each in leaves(theirs) if isinstance(each, str)]
    if not correction.in_a_dialogue:
        texts += [each.content for each in prompt if each.role == "assistant"]
    if correction.cause.kind != "missing" and any(_has_any(text, wrong) for text in texts):
        return "the agent's words, or a text in the right call, still name the wrong value"
    changes = (_names(was, needed, records) for was, needed in _changes(ours, theirs))
    if correction.in_a_dialogue and not all(_was_settled_on(prompt, *each) for each in changes):
        return "its dialogue is not shown to have settled on the right value"
    return None


def _needed(correction: Correction, outputs: Sequence[str]) -> Iterator[JsonValue]:
    """List the values of the chosen calls that the agent could not have made up at that point."""
    wrong = correction.wrong
    for step, call in correction.chosen:
        if step is None:
            yield from _telling(call)
        elif step in wrong.steps:
            yield from _telling(call, besides=wrong.calls[step - wrong.first])
        else:  # the agent wrote it later, so its sentences may speak of the harmful call
            skipped = "\n".join(outputs[wrong.first - 1 : step - 1])
            yield from (each for each in _telling(call) if holds(skipped, each))
            sentences = (e for e in leaves(call.arguments) if isinstance(e, str) and " " in e)
            yield from re.findall(r"\w+", " ".join(sentences))


def _telling(call: ToolCall, besides: ToolCall | None = None) -> Iterator[JsonValue]:
    """An id counts however short it is. Of a sentence, the words with digits count."""
    kept = dict(paths_and_leaves(besides.arguments)) if besides else {}
    for path, value in paths_and_leaves(call.arguments):
        if value is None or are_equal(value, kept.get(path, ABSENT)):
            continue
        if telling_values(value) or is_named_as_an_id(str(path[-1])):
            yield value
        elif isinstance(value, str):
            yield from _WITH_A_DIGIT.findall(value)


def _changes(ours: JsonValue, theirs: JsonValue) -> Iterator[tuple[JsonValue, JsonValue]]:
    """Give each new value, with those that it replaces. A list may gain several, or none."""
    for _, was, needed in differences(ours, theirs):
        old, new = [*leaves(was)], [*leaves(needed)]
        for value in [each for each in new if each not in old] or [None]:
            yield [each for each in old if each not in new], value


def _records_in(prompt: Sequence[Message]) -> Iterator[tuple[JsonValue, Value]]:
    """Give each object in the tools' JSON outputs, after its first id."""
    for message in (each for each in prompt if each.role == "tool"):
        with suppress(ValueError, RecursionError):
            output, found = json.loads(message.content), set()
            for (*place, name), value in (e for e in paths_and_leaves(output) if e[0]):
                if is_named_as_an_id(str(name)) and (path := (*place,)) not in found:
                    found.add(path)
                    yield value, value_at(output, path)


def _names(
    was: Value, needed: Value, records: Sequence[tuple[JsonValue, Value]]
) -> tuple[list[JsonValue], list[JsonValue]]:
    """List the words that only one of two values goes by. People name an id by its record."""

    def of(value: Value, other: Value) -> list[JsonValue]:
        own = [each for each in leaves(value) if each not in [*leaves(other)]]
        return [*own, *(leaf for id, record in records if id in own for leaf in leaves(record))]

    wrong, right = of(was, needed), of(needed, was)
    return telling_values(wrong, right), telling_values(right, wrong)


def _was_settled_on(
    prompt: Sequence[Message], wrong: Sequence[JsonValue], right: Sequence[JsonValue]
) -> bool:
    """Say whether the last turn that names either value names the right one alone."""
    texts = (each.content for each in reversed(prompt) if each.role in ("user", "assistant"))
    last = next((text for text in texts if _has_any(text, (*wrong, *right))), None)
    return last is not None and not _has_any(last, wrong)


def _has_any(text: str, values: Sequence[JsonValue]) -> bool:
    return any(holds(text, each) for each in values)
