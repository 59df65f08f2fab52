"""The cases in one file, whatever its format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spanmend import plugins
from spanmend.cases.case import Case, NotReplayed, WhyNot
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.caps import with_capped_rejections, with_capped_warnings
from spanmend.importers.contents import NO_MEMORY
from spanmend.importers.conversations.chat import ChatMessages
from spanmend.importers.conversations.growing import without_beginnings
from spanmend.importers.documents import Document, read_documents
from spanmend.importers.nesting import TOO_DEEP, is_too_deep_to_write
from spanmend.importers.protocol import Importer, Log, Rejected
from spanmend.importers.recording import NoSteps, or_rejected, whole_text
from spanmend.text import clip

_MOST_OPENING_LINES, _FEWEST_OPENING_LINES = 200, 10
_OPENING_BYTES = 16 * 1024**2
_OWN_CHAT = "chat messages"
_CUT_OFF = "the last line is cut off, and only what comes before it was read"

InFile = tuple[str, Case, str] | Rejected
"""A case comes with its place, and the name of the importer that made it, if one did."""


def read_file(path: Path, *, named: bool, own_tools: bool = False) -> Iterator[InFile]:
    """A file that was not `named`, but met in a folder, may well be no case and no log. With
    `own_tools`, chat messages are not taken for a coding agent's, whatever they call."""
    found = _read_file(path, named, partial(_importer_of, own_tools=own_tools))
    return _within_limits(path, without_beginnings(found) if own_tools else found)


def _read_file(path: Path, named: bool, importer_of: Callable[[Any], str]) -> Iterator[InFile]:
    reads = read_documents(path)
    opening = _opening(reads)
    documents = [read for read in opening if isinstance(read, Document)]
    lines = [each.value for each in documents if each.is_line and not each.problem]
    if lines and not _is_whole(importer_of(lines[0])) and (importer := importer_of(lines)):
        yield from _events(importer, path, chain(opening, reads), named=named)
        return
    of_logs = False
    for read in chain(opening, reads):
        if isinstance(read, Rejected):
            yield read
        elif read.problem:
            excused = of_logs and read.cut_off
            yield Rejected(read.where, _CUT_OFF if excused else read.problem, harmless=excused)
        elif importer := importer_of(read.value):
            of_logs = True
            yield from _imported(importer, Log(read.value, path, read.where, named))
        elif not _is_meant_as_cases(read.value, named=named):
            known = ", ".join(plugins.installed("importer"))
            problem = f"neither a case nor a log of a known format ({known})"
            yield Rejected(read.where, problem, harmless=not named)
            if not named and not of_logs:
                return
        elif read.value == []:
            yield Rejected(read.where, "the list of cases is empty")
        elif isinstance(read.value, list):
            for number, item in enumerate(read.value, 1):
                yield _validate(f"{read.where}, case {number}", item)
        else:
            yield _validate(read.where, read.value)


def _opening(reads: Iterator[Document | Rejected]) -> list[Document | Rejected]:
    """Takes the lines by which a log of events is known, and fewer of them if they are long."""
    opening, size = [], 0
    for count, read in enumerate(reads, 1):
        opening.append(read)
        size += read.size if isinstance(read, Document) else 0
        if count >= (_MOST_OPENING_LINES if size < _OPENING_BYTES else _FEWEST_OPENING_LINES):
            break
    return opening


def read_events(folder: Path, files: Iterable[Path]) -> Iterator[InFile]:
    """Of a log that keeps each event in a file of its own."""
    reads = [
        Document(read.where, problem=read.problem) if isinstance(read, Rejected) else read
        for file in files
        for read in read_documents(file)
    ]
    if importer := _importer_of([read.value for read in reads if not read.problem]):
        yield from _within_limits(folder, _events(importer, folder, reads))
    else:
        yield Rejected(str(folder), "its events are of no known format", harmless=True)


def read_shard(path: Path) -> Iterator[InFile]:
    """Of a study, whose lines hold more than cases."""
    return _within_limits(path, _read_shard(path))


def _read_shard(path: Path) -> Iterator[InFile]:
    for read in read_documents(path):
        if isinstance(read, Rejected) or read.problem or not isinstance(read.value, dict):
            yield Rejected(read.where, read.problem or "no line of a shard")
        else:
            yield _validate(read.where, read.value.get("case"))


def _within_limits(path: Path, cases: Iterable[InFile]) -> Iterator[InFile]:
    """Applies the limits that hold for every file, whichever importer read it."""
    try:
        yield from with_capped_rejections(path, map(_case_within_limits, cases))
    except RecursionError:
        yield Rejected(str(path), TOO_DEEP)
    except MemoryError:
        yield Rejected(str(path), NO_MEMORY)


def _case_within_limits(found: InFile) -> InFile:
    """A case that no importer made keeps its warnings as they were written."""
    if isinstance(found, Rejected):
        return found
    where, case, importer = found
    if is_too_deep_to_write(case):
        return Rejected(where, TOO_DEEP)
    return where, with_capped_warnings(case) if importer else case, importer


@cache
def _importers() -> dict[str, Importer]:
    return {name: plugins.load("importer", name)() for name in plugins.installed("importer")}


def _importer_of(document: Any, *, own_tools: bool = False) -> str:
    found = next((name for name, each in _importers().items() if each.recognises(document)), "")
    is_open = own_tools and found in ("", "openai-messages", "mini-swe-agent")
    return _OWN_CHAT if is_open and ChatMessages().recognises(document) else found


def _is_whole(importer: str) -> bool:
    """Say whether a line that this importer knows is a log by itself. One that sets `joins_lines`
    may find a run spread over several."""
    return bool(importer) and not getattr(_importers().get(importer), "joins_lines", False)


class EventLines:
    """The events of a log that could be read, and what is to be said of the other lines."""

    def __init__(self, path: Path, reads: Iterable[Document | Rejected]) -> None:
        self.events: list[Any] = []
        self.warnings: list[str] = []
        self.rejected: Rejected | None = None
        broken, self._torn, first = 0, 0, ""
        for read in reads:
            if isinstance(read, Rejected):
                self.rejected = read
                return
            if not read.problem:
                self.events.append(read.value)
            elif read.cut_off:
                self.warnings = [_CUT_OFF]
            else:
                broken, self._torn = broken + 1, self._torn + read.is_torn
                place = read.where.removeprefix(f"{path}, ")
                first = first or clip(f"{place}: {read.problem}", 200)
        if broken:
            unread = f"{broken} of its lines could not be read, first {first}"
            self.warnings.append(whole_text(unread))

    def added_to(self, case: Case) -> Case:
        lost = case.not_replayed
        if self._torn:
            why: WhyNot = "cannot be replayed"
            lost += (NotReplayed(tool="unreadable line", why=why, count=self._torn),)
        warnings = (*self.warnings, *case.warnings)
        return case.model_copy(update={"warnings": warnings, "not_replayed": lost})


def _events(
    importer: str, path: Path, reads: Iterable[Document | Rejected], *, named: bool = True
) -> Iterator[InFile]:
    if (lines := EventLines(path, reads)).rejected:
        yield lines.rejected
        return
    for found in _imported(importer, Log(lines.events, path, str(path), named)):
        if isinstance(found, Rejected):
            yield replace(found, problem="; ".join([found.problem, *lines.warnings]))
        else:
            yield found[0], lines.added_to(found[1]), importer


def _imported(importer: str, log: Log) -> Iterator[InFile]:
    try:
        for case in (_importers().get(importer) or ChatMessages()).cases(log):
            yield case if isinstance(case, Rejected) else (log.where, case, importer)
    except ValidationError as error:
        yield Rejected(log.where, describe_invalid(error))
    except InputError as error:
        yield Rejected(log.where, str(error), has_no_steps=isinstance(error, NoSteps))
    except RecursionError:
        yield Rejected(log.where, TOO_DEEP)


def _is_meant_as_cases(document: Any, *, named: bool) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    if not isinstance(first, dict):
        return named and isinstance(first, list | str | int | float | None)
    if isinstance(environment := first.get("environment"), dict) and "kind" in environment:
        return True
    return "steps" in first or (named and ("id" in first or "environment" in first))


def _validate(where: str, document: Any) -> InFile:
    if not isinstance(document, dict):
        return Rejected(where, "a case should be an object with id, environment and steps")
    case = or_rejected(where, partial(Case.model_validate, document))
    if isinstance(case, Rejected):
        return replace(case, id=str(document["id"])) if "id" in document else case
    return where, case, ""
