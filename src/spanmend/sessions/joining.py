"""Join sessions into one, and move that to the folder in which it is to be replayed."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from spanmend.cases.actions import Action, Command, FileEdit, FileEdits, Patch
from spanmend.cases.case import NotReplayed, Step, WhyNot
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.harnesses.session import Copy, Session


def times_of(session: Session) -> list[float]:
    """Give the time at which each step ended. No step's is before that of the one before it."""
    times = [session.began]
    for step in session.case.steps:
        times.append(max(times[-1], step.time.timestamp() if step.time else 0))
    return times[1:]


def joined(sessions: Sequence[Session]) -> Session:
    """Put the steps in the order of their times. A resumed session repeats its origin's."""
    first, *_ = sessions = sorted(sessions, key=lambda each: each.began)
    if len(sessions) == 1:
        return first
    timed: dict[tuple[float, str, int], tuple[Step, list[Copy]]] = {}
    lost: Counter[tuple[str, WhyNot]] = Counter()
    for session in sessions:
        seen: Counter[tuple[float, str]] = Counter()
        for index, (time, step) in enumerate(
            zip(times_of(session), session.case.steps, strict=True)
        ):
            seen[key := (time, step.action.key)] += 1
            copies = session.copies[
                slice(
                    *(
                        bisect_left(session.copies, n, key=lambda c: c.after)
                        for n in (index, index + 1)
                    )
                )
            ]
            timed.setdefault((*key, seen[key]), (step, [*copies]))
        lost.update({(each.tool, each.why): each.count for each in session.case.not_replayed})
    ordered = [timed[key] for key in sorted(timed, key=lambda key: key[0])]
    last = max(sessions, key=lambda each: each.ended)
    specs = [e.case.environment for e in sessions if isinstance(e.case.environment, ShellSpec)]
    whole = {
        "task": first.case.task,
        "steps": tuple(step for step, _ in ordered),
        "not_replayed": tuple(NotReplayed(tool=t, why=w, count=n) for (t, w), n in lost.items()),
        "warnings": tuple(dict.fromkeys(text for each in sessions for text in each.case.warnings)),
    }
    case = last.case.model_copy(update=whole).with_environment(
        timeout=max(e.timeout for e in specs)
    )
    copies = [replace(copy, after=n) for n, (_, own) in enumerate(ordered) for copy in own]
    prompts = [time for each in sessions for time in each.prompted_at]
    return replace(first, case=case, copies=copies, ended=last.ended, prompted_at=prompts)


def moved(session: Session, workdir: str) -> Session:
    """Put `workdir` for the recorded one wherever a step names that, but not in a file's text."""
    spec = session.case.environment
    assert isinstance(spec, ShellSpec) and spec.workdir
    if spec.workdir == workdir:
        return session
    recorded = re.compile(rf"(?<![\w./-]){re.escape(spec.workdir)}(?![\w.-])")

    def move(text: str) -> str:
        return recorded.sub(lambda _: workdir, text)

    def move_edit(edit: FileEdit) -> FileEdit:
        return FileEdit(path=move(edit.path), old=edit.old, new=edit.new, every=edit.every)

    def move_action(action: Action) -> Action:
        match action:
            case FileEdit():
                return move_edit(action)
            case FileEdits():
                return FileEdits(edits=tuple(map(move_edit, action.edits)))
            case Patch():
                return Patch(
                    text=re.sub(r"(?m)^\*\*\* .*", lambda line: move(line[0]), action.text)
                )
        return Command(text=move(str(action)))

    steps = tuple(
        step.model_copy(update={"action": move_action(step.action)}) for step in session.case.steps
    )
    case = session.case.model_copy(update={"steps": steps}).with_environment(workdir=workdir)
    copies = [replace(copy, path=move(copy.path)) for copy in session.copies]
    return replace(session, case=case, copies=copies)
