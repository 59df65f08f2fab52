"""A Harbor trial's folder: which of its logs is the run, and its name, task and reward."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.documents import read_within, suffix_of
from spanmend.importers.files import InFile, read_file
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Rejected
from spanmend.importers.recording import whole_text
from spanmend.text import clip

JOB_FILES = ("config.json", "lock.json", "result.json", "analysis.json")
"""What Harbor writes beside a job's trials."""

_TRAJECTORY = ("trajectory.json", "trajectory.json.gz", "trajectory.json.zst")
_SESSIONS = ("sessions/projects/*/*.jsonl*", "sessions/*/*/*/rollout-*.jsonl*")
"""Where Claude Code and Codex keep their logs, which hold more than what they print."""
_LOG_SUFFIXES = (".json", ".jsonl", ".traj", ".txt")


def is_trial(folder: Path) -> bool:
    """Other folders have an `agent` or a config.json too, and all of their logs must be read."""
    with suppress(OSError):
        has_logs = (folder / "agent").is_dir()
        if has_logs and any(folder.glob("verifier/reward.*")):
            return True
        if _recorded_task(folder):
            own = _fields(folder, "result.json") | _fields(folder, "config.json")
            return has_logs or (folder / "steps").is_dir() or "trial_name" in own
    return False


def trial_of(path: Path) -> Path | None:
    """Find the trial that a path is, or whose `agent` folder or log it is."""
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    ends = ("agent", "agent/*", *(f"agent/{pattern}" for pattern in _SESSIONS))
    above = (path.parents[end.count("/")] for end in ends if path.match(end))
    for folder in (*above, path):
        if folder.parent.name == "steps" and is_trial(folder.parent.parent):
            return folder.parent.parent
        if folder.is_dir() and is_trial(folder):
            return folder
    return None


def read_trial(trial: Path, log: Path | None = None) -> Iterator[InFile]:
    """Give the trial's one case, from `log` or else from the best of its logs that can be read."""
    if any(trial.glob("steps/*/agent")) or _fields(trial, "result.json").get("step_results"):
        yield _excluded(trial, "it is a multi-step trial, with a verifier after each of its steps")
        return
    faults: list[Rejected] = []
    several = False
    incomplete: list[InFile] = []
    for files in [[log]] if log else _logs(trial / "agent"):
        found = [each for file in files for each in _read_log(file, named=file == log)]
        cases = [each for each in found if not isinstance(each, Rejected)]
        rejected = [each for each in found if isinstance(each, Rejected)]
        if len(cases) == 1:
            where, case, importer = cases[0]
            unread = (clip(whole_text(f"not read: {each}"), 300) for each in faults + rejected)
            warnings = (*case.warnings, *unread)
            case = case.model_copy(update={**_facts(trial), "warnings": warnings})
            if not any(each.may_matter for each in case.not_replayed):
                yield where, case, importer
                return
            incomplete.append((where, case, importer))
        faults += rejected
        several |= bool(cases)
    if incomplete:
        yield incomplete[0]
    elif several:
        yield _excluded(trial, "its logs hold several runs, and its reward is for them together")
    elif empty := [each.problem for each in faults if each.has_no_steps]:
        yield _excluded(trial, empty[0])
    elif faults:
        yield from (replace(each, id=whole_text(trial.name), harmless=False) for each in faults)
    else:
        yield _excluded(trial, "it holds no log of a known format")


def _logs(agent: Path) -> Iterator[list[Path]]:
    """The best comes first. The files of one item are the places of one kind of log."""
    files = [path for path in sorted(agent.glob("[!.]*")) if path.is_file()]
    yield [path for path in files if path.name in _TRAJECTORY][:1]
    yield [path for pattern in _SESSIONS for path in sorted(agent.glob(pattern)) if path.is_file()]
    for path in files:
        # The other trajectories are continuations and summaries, and not the whole run.
        is_a_part = path.name.startswith("trajectory.") and suffix_of(path) == ".json"
        if suffix_of(path) in _LOG_SUFFIXES and not is_a_part:
            yield [path]


def _read_log(path: Path, *, named: bool) -> Iterator[InFile]:
    """An agent may leave any file here, and what it printed is seldom a log."""
    must_be_a_log = named or path.name in _TRAJECTORY
    may_be_noise = suffix_of(path) == ".txt" or not path.stat().st_size
    for found in read_file(path, named=must_be_a_log):
        if not isinstance(found, Rejected):
            if named or found[2] not in ("", "script"):
                yield found
        elif must_be_a_log or found.has_no_steps or not (found.harmless or may_be_noise):
            yield found


def _excluded(trial: Path, why: str) -> InFile:
    crash = fields_of(_fields(trial, "result.json").get("exception_info")).get("exception_type")
    why += f"; Harbor reports {clip(text_of(crash), 100)}" if crash else ""
    case = Case(environment=ShellSpec(), steps=(), excluded=whole_text(why), **_facts(trial))
    return str(trial), case, "harbor"


def _facts(trial: Path) -> dict[str, Any]:
    name = whole_text(trial.name)
    return {"id": name, "task_id": _task_name(trial) or None, "outcome": _outcome(trial)}


def _task_name(trial: Path) -> str:
    """Empty for a bare folder that is not named as Harbor names them, TASK__SUFFIX."""
    return whole_text(_recorded_task(trial) or trial.name.rpartition("__")[0])


def _recorded_task(trial: Path) -> str:
    task = fields_of(_fields(trial, "config.json").get("task"))
    return (
        text_of(_fields(trial, "result.json").get("task_name"))
        or text_of(task.get("name"))
        or text_of(task.get("path")).rstrip("/").rpartition("/")[2]
    )


def _outcome(trial: Path) -> Literal["passed", "failed"] | None:
    """The reward called `reward` must reach 1, and if none is called so, all of them must."""
    rewards = _rewards(trial)
    values = [rewards["reward"]] if "reward" in rewards else [*rewards.values()]
    if not values or not all(map(_is_a_number, values)):
        return None
    return "passed" if round(min(values), 6) >= 1 else "failed"


def _is_a_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _rewards(trial: Path) -> dict[str, Any]:
    """Harbor's own word goes first: a verifier that timed out may have left a file of rewards."""
    result = _fields(trial, "result.json")
    if result.get("reward_valid") is False:
        return {}
    if "verifier_result" in result:
        return fields_of(fields_of(result["verifier_result"]).get("rewards"))
    if (trial / "verifier/reward.json").exists():
        return _fields(trial, "verifier/reward.json")
    return {"reward": read_within(trial, "verifier/reward.txt")}


def _fields(trial: Path, name: str) -> dict[str, Any]:
    return fields_of(read_within(trial, name))
