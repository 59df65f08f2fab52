"""Tell the user how their session became a case."""

import re
from collections.abc import Iterator, Sequence

from spanmend.cases.case import Case, Step
from spanmend.environments.shell.workspace import is_kept_by_a_tool
from spanmend.explaining.wording import name_steps
from spanmend.importers.harnesses.session import Session
from spanmend.sessions.commands import NOT_RUN, needing_the_network
from spanmend.sessions.edits import edits_of
from spanmend.sessions.history import Start
from spanmend.sessions.repository import Repository
from spanmend.sessions.widest_tests import TestRun
from spanmend.sessions.working_tree import WorkingTree
from spanmend.text import count, local_time, name_some, opening_words, without_home

_AUTHORS = {
    "user": "what was changed outside the agent's steps, by you or by a hook",
    "unknown": "what no replayed step changed, in a log that is incomplete",
    "tool": "what an installer or a formatter wrote that cannot run here",
}


def of_sessions(sessions: Sequence[Session]) -> Iterator[str]:
    for each in sorted(sessions, key=lambda each: each.began):
        asked = f', and began with "{opening_words(task)}"' if (task := each.case.task) else ""
        steps = count(len(each.case.steps), "step")
        yield f"The {each.harness} session of {local_time(each.began)} has {steps}{asked}."


def of_the_start(repository: Repository, start: Start, uncommitted: Sequence[str]) -> str:
    if not start.commit:
        return f"The repository had no commit at the start, and {count(len(uncommitted), 'file')}."
    work = f", and uncommitted work in {name_some(uncommitted)}" if uncommitted else ""
    commit = f'{start.commit[:7]} ("{opening_words(repository.subject(start.commit))}")'
    return f"The start state is commit {commit}, which {start.source}{work}."


def of_the_check(case: Case, tests: TestRun | None) -> str:
    if not tests:
        return ""
    number = [n for n, step in enumerate(case.steps, 1) if step.author == "agent"][tests.step - 1]
    return (
        f"The check is `{tests.command}`, the session's widest run of tests (step {number}). "
        "For another, give --verify COMMAND."
    )


def of_the_tools(tools: Sequence[str], tree: WorkingTree) -> str:
    names = [without_home(each.removeprefix(f"{tree.root}/")) for each in tools]
    ignored = (each.removesuffix("/") for each in tree.repository.ignored_entries())
    left_out = [each for each in ignored if tree.may_hold(each) and not is_kept_by_a_tool(each)]
    shown = f"The sandbox gets your tools in {name_some(names, 8)}. " if tools else ""
    shown += "They are not stored, so the run can be executed again only here. " * bool(tools)
    if left_out:
        shown += f"Ignored files stay out ({name_some(left_out, 3)}); --mount PATH lets one in."
    return shown.strip()


def of_the_steps(case: Case) -> Iterator[str]:
    numbered = [*enumerate(case.steps, 1)]
    for author, what in _AUTHORS.items():
        if own := {n: _subject(step) for n, step in numbered if step.author == author}:
            stands = f"{name_steps([*own]).capitalize()} stand{'s' * (len(own) == 1)}"
            yield f"{stands} for {what}: {name_some([*dict.fromkeys(own.values())])}."
    if not getattr(case.environment, "network", False):
        needing = ((n, needing_the_network(step.action)) for n, step in numbered)
        if named := [f"step {n} (`{words}`)" for n, words in needing if words]:
            yield f"The sandbox is offline, so this may not work as it did: {name_some(named)}."
    if skipped := [n for n, step in numbered if str(step.action).startswith(NOT_RUN)]:
        yield f"The replay leaves out {name_steps(skipped)}, which would remove the tools."


def of_the_files(outputs: Sequence[str], differing: Sequence[str]) -> Iterator[str]:
    if differing:
        yield (
            f"The steps do not make {name_some(differing)} as in your working tree. A command does "
            "not work here as it did, or a file held uncommitted work that the log never shows."
        )
    if outputs:
        yield f"Commands write these anew, so they are not compared: {name_some(outputs)}."


def _subject(step: Step) -> str:
    """Give its files, or for a command the comment on its first line."""
    if paths := [edit.path for edit in edits_of(step.action)]:
        return paths[0] if len(paths) == 1 else count(len(paths), "file")
    return re.sub(r"(?s)^# |\n.*", "", str(step.action))
