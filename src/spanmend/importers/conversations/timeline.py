"""One list of events from a trace, which tells of most calls several times.

A call may stand in a model's reply, in a span of its own, and in the history of each later request.
Any of the three may be missing, and so may its id. Some models use one id again and again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from spanmend.cases.case import WhyNot
from spanmend.importers.conversations.conversation import Answered, Called, Event, LeftOut, Said
from spanmend.importers.harnesses.chat import LOST_CALL
from spanmend.importers.harnesses.toolbox import fields_of

_NO_TOOL_RAN: dict[str | None, WhyNot] = {
    "Final result processed.": "changes nothing",
    "Output tool not used - a final result was already processed.": "did not run",
    "Tool not executed - a final result was already processed.": "did not run",
    "The tool call was denied.": "did not run",
}
"""These are pydantic-ai's own answers. A model gives its structured output as a call."""


@dataclass(eq=False)
class Call:
    called: Called
    shown: Answered | None = None
    """Its result as the model was given it."""
    ran: Answered | None = None
    """Its result as its own span has it."""
    left_out: LeftOut | None = None

    @property
    def is_open(self) -> bool:
        return not (self.shown or self.ran)

    def events(self, id: str) -> Iterator[Event]:
        why = _NO_TOOL_RAN.get(self.shown.text) if self.shown and not self.ran else None
        results = [each for each in (self.shown, self.ran) if each]
        text = next((each.text for each in results if each.text is not None), None)
        if self.called.arguments is None and text is None:  # Its content was not recorded.
            why = "cannot be replayed"
        if left_out := self.left_out or (why and LeftOut(self.called.name, why)):
            yield left_out
            return
        yield replace(self.called, id=id)
        if results:
            yield Answered(id, text, any(each.is_error for each in results))


Entry = Call | Said


class Timeline:
    """It must be told everything in the order of time."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._lost: set[str | None] = set()
        self.inherited: set[str | None] = set()
        """The ids of the calls that only a history tells of."""

    @property
    def awaited(self) -> set[str]:
        return {each.called.id for each in self._calls() if each.is_open and each.called.id}

    def history(self, told: Iterable[Entry | Answered]) -> None:
        """Take in messages that may repeat earlier ones. What is new goes before the next that is
        known, or else at the end."""
        unclaimed, new, calls = [*self._entries], list[Entry](), list[Call]()
        for each in told:
            if isinstance(each, Answered):
                self._answer(each, calls)
                continue
            if known := _find(each, unclaimed):
                del unclaimed[_place(known, unclaimed)]
                if new:
                    place = _place(known, self._entries)
                    self._entries[place:place], new = new, []
            else:
                new.append(each)
                self.inherited |= {each.called.id} if isinstance(each, Call) else set()
            if isinstance(call := known or each, Call) and isinstance(each, Call):
                call.called = replace(call.called, id=each.called.id or call.called.id)
                calls.append(call)
        self._entries += new

    def reply(self, told: Iterable[Entry | Answered]) -> None:
        """Two instrumentations may each record one reply, so an open call is not added again."""
        waiting = [each for each in self._calls() if each.is_open and each.called.id]
        for each in told:
            if isinstance(each, Said) or (isinstance(each, Call) and not _find(each, waiting)):
                self._entries.append(each)

    def span(self, call: Call) -> None:
        """A span's arguments are those that ran, which a hook or a person may have changed."""
        name, id, arguments = call.called.name, call.called.id, call.called.arguments
        named = [each for each in self._calls() if each.called.name == name and not each.ran]
        waiting = [each for each in named if not each.shown]
        known = (
            _find(call, waiting)
            or next((each for each in waiting if not (id and each.called.id)), None)
            # A tool's process may have a clock that is ahead.
            or _find(call, [each for each in named if id and each.called.id])
        )
        if isinstance(known, Call):
            known.ran, known.left_out = call.ran, call.left_out
            if fields_of(arguments) or known.called.arguments is None:
                known.called = replace(known.called, arguments=arguments)
        else:
            self._entries.append(call)

    def events(self) -> Iterator[Event]:
        yield from [LeftOut(LOST_CALL)] * len(self._lost)
        for number, each in enumerate(self._entries):
            yield from [each] if isinstance(each, Said) else each.events(str(number))

    def _calls(self) -> list[Call]:
        return [each for each in self._entries if isinstance(each, Call)]

    def _answer(self, result: Answered, calls: list[Call]) -> None:
        """Where the server keeps the history, a request holds a result and not its call."""
        if call := next((each for each in calls if each.called.id == result.id), None):
            calls.remove(call)
        else:
            named = [each for each in self._calls() if each.called.id == result.id]
            call = named[-1] if named else None
        if call:
            call.shown = call.shown or result
        else:
            self._lost.add(result.id)


def _place(entry: Entry, among: list[Entry]) -> int:
    return next(place for place, each in enumerate(among) if each is entry)


def _find(entry: Entry, among: Iterable[Entry]) -> Entry | None:
    """Two calls are one if their ids agree, or if one has none and their arguments agree."""
    if isinstance(entry, Said):
        return next((each for each in among if each == entry), None)
    ours, by_id = entry.called, None
    for each in among:
        if isinstance(each, Call) and (theirs := each.called).name == ours.name:
            have_ids = ours.id and theirs.id
            if have_ids and ours.id != theirs.id:
                continue
            if fields_of(ours.arguments) == fields_of(theirs.arguments):
                return each
            by_id = by_id or (each if have_ids else None)
    return by_id
