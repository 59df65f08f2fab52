"""Gather a shell case from a log, step by step."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from spanmend.cases.actions import Action
from spanmend.cases.case import Case, EnvironmentSpec, NotReplayed, Step, WhyNot, text_digest
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.protocol import Rejected

C = TypeVar("C")
R = TypeVar("R")


class NoSteps(InputError):
    """A log holds no step."""


def whole_text(text: str) -> str:
    """Without the halves of characters that a harness leaves where it cuts text short."""
    whole = text.encode(errors="replace").decode()
    # An equal copy of every output would double the memory that a log takes.
    return text if whole == text else whole


def exit_code_of(value: Any) -> int | None:
    """Read an exit code. Data sets that went through a table have it as 0.0 or as "0"."""
    found = re.fullmatch(r"(-?\d{1,9})(?:\.0*)?", str(value).strip(), re.ASCII)
    return int(found[1]) if found else None


@dataclass
class Recording:
    """Every call in a log is told to `ran` or to `leave_out`, so that none goes unaccounted for."""

    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    may_be_empty: bool = False
    """A benchmark counts a run in which nothing ran."""
    _left_out: Counter[tuple[str, WhyNot]] = field(default_factory=Counter)
    _said: str | None = None
    _labels: dict[str, Any] = field(default_factory=dict)
    """The next step's tool, time and prompt, where the log has those."""

    def said(self, words: str | None) -> None:
        """Note the agent's latest words. The next step gets them, or else they are its claim."""
        self._said = whole_text(words or "").strip() or self._said

    def said_instead(self, words: str | None) -> None:
        """Like `said`, for what a `Speech` gives: empty words take back those noted before."""
        if words is not None:
            self._said = None
            self.said(words)

    def in_parallel(self, is_so: bool) -> None:
        """Note whether the next step's call is in the same message as the last step's."""
        self._labels["parallel"] = is_so or None

    def ran(
        self,
        action: Action,
        exit_code: int | None = None,
        output: str | None = None,
        *,
        timed_out: bool = False,
        file_before: Any = None,
        file_after: Any = None,
    ) -> None:
        """Give no `output` that was cut short or worded by the harness: no replay could match.

        The last two are the whole text of the file that an edit changes, if the log has it.
        """
        output = output and whole_text(output)
        said, self._said = self._said, None
        labels, self._labels = self._labels, {}
        self.steps.append(
            Step(
                action=action,
                exit_code=exit_code,
                output=output,
                timed_out=timed_out,
                said=said,
                file_before=text_digest(file_before) if isinstance(file_before, str) else None,
                file_after=text_digest(file_after) if isinstance(file_after, str) else None,
                **labels,
            )
        )

    def leave_out(self, tool: str, why: WhyNot) -> None:
        self._left_out[whole_text(tool), why] += 1

    def case(self, id: str, task: str | None, environment: EnvironmentSpec, **more: Any) -> Case:
        """Raises NoSteps if there is none. `more` are further fields of Case."""
        not_replayed = tuple(
            NotReplayed(tool=tool, why=why, count=count)
            for (tool, why), count in sorted(self._left_out.items())
        )
        if not self.steps and not self.may_be_empty:
            others = f" (not replayed: {', '.join(map(str, not_replayed))})" if not_replayed else ""
            raise NoSteps(f"it holds no steps{others}")
        return Case(
            id=whole_text(id),
            task=task and whole_text(task),
            environment=environment,
            steps=tuple(self.steps),
            claim=self._said,
            not_replayed=not_replayed,
            warnings=tuple(dict.fromkeys(map(whole_text, self.warnings))),
            **more,
        )


@dataclass
class Speech:
    """Holds an agent's words until its next call, while a log is read. `by` names a sub-agent."""

    _words: dict[Hashable, str] = field(default_factory=dict)
    _caller: Hashable = None
    _prompted: bool = False
    asked: str | None = None
    """The user's latest prompt."""
    prompted_at: list[float] = field(default_factory=list)

    def say(self, words: str, by: Hashable = None) -> None:
        if words.strip():
            self._words[by] = words
            self._prompted &= by is not None

    def prompt(self, asked: str | None = None, time: float = 0) -> None:
        """Note that the user spoke. The answer to one request explains no step of the next."""
        self._prompted, self.asked = True, asked
        self.prompted_at.append(time)

    def take(self, by: Hashable = None) -> str | None:
        """Gives a call's words. None lets those of an earlier call that became no step stand."""
        words = self._words.pop(by, None if by == self._caller else "")
        self._caller = by
        if by is None and self._prompted:
            words, self._prompted = "", False
        return words

    @property
    def claim(self) -> str | None:
        """The main agent's words after its last call, in the form that `take` gives."""
        return self._words.get(None, None if self._caller is None else "")


class Calls(Generic[C, R]):
    """Pairs calls with results by id. Ids may repeat, and a result may come late or early."""

    def __init__(self) -> None:
        self._calls: list[tuple[Hashable, C]] = []
        self._results: dict[int, R] = {}
        self._waiting: defaultdict[Hashable, list[deque[int]]] = defaultdict(list)
        self._early: defaultdict[Hashable, deque[R]] = defaultdict(deque)
        self._turn: set[Hashable] = set()

    def next_turn(self) -> None:
        """A result answers the latest turn that awaits its id, and there the earliest call. So a
        call that was never answered does not take the result of a later one."""
        self._turn.clear()

    def call(self, id: Hashable, call: C) -> None:
        if self._early[id]:
            self._results[len(self._calls)] = self._early[id].popleft()
        else:
            if id not in self._turn or not self._waiting[id]:
                self._waiting[id].append(deque())
            self._turn.add(id)
            self._waiting[id][-1].append(len(self._calls))
        self._calls.append((id, call))

    def result(self, id: Hashable, result: R) -> None:
        if not (turns := self._waiting[id]):
            self._early[id].append(result)
            return
        self._results[turns[-1].popleft()] = result
        if not turns[-1]:
            turns.pop()

    def without_calls(self) -> list[Hashable]:
        """List the ids of the results whose calls the log lacks."""
        called = {id for id, _ in self._calls}
        return [id for id, results in self._early.items() if results and id not in called]

    def __iter__(self) -> Iterator[tuple[C, R | None]]:
        """In the order of the calls."""
        return ((call, self._results.get(index)) for index, (_, call) in enumerate(self._calls))


def or_rejected(where: str, build: Callable[[], Case]) -> Case | Rejected:
    """For a log of several runs, in which a bad one costs only itself."""
    try:
        return build()
    except ValidationError as error:
        return Rejected(where, describe_invalid(error))
    except InputError as error:
        return Rejected(where, str(error), has_no_steps=isinstance(error, NoSteps))
