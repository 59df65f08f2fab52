"""A Harbor task's folder, as a start state, a check and a reference."""

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spanmend.cases.actions import Actions, Command
from spanmend.cases.case import Case, Check
from spanmend.environments.shell.ctrf import HARBORS_REPORT
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.benchmarks.harbor_config import TaskConfig
from spanmend.importers.caps import first_warnings
from spanmend.importers.contents import read_text
from spanmend.importers.documents import read_within
from spanmend.importers.harnesses.toolbox import fields_of
from spanmend.importers.toml_text import load_toml

_LARGEST_SOLUTION = 16 * 1024**2
_COMPOSE = "environment/docker-compose.yaml"
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+\n*", re.IGNORECASE)
_MOUNTS = "mkdir -p /logs/agent /logs/artifacts /logs/verifier"
# A reward that a step left must not count.
_BEFORE_THE_TESTS = """rm -rf /tests /logs/verifier; mkdir -p /logs/verifier; cp -a /check /tests
chmod +x /tests/test.sh"""
# The rule of `harbor_trial._outcome`, in bash, since an image need hold no other interpreter.
_JUDGE_THE_REWARDS = r"""cd /logs/verifier; LC_ALL=C
rewards=$(cat reward.json || { one=$(cat reward.txt) && echo "{\"reward\": $one}"; }) 2>/dev/null
echo "rewards: ${rewards:-none was written}"
s='[[:space:]]*'; number='[-+]?[0-9.]+([eE][-+]?[0-9]+)?|true|false'
pair=$s'"([^"\\]|\\.)*"'"$s:$s($number)$s"
[[ $rewards =~ ^$s\{($pair,)*$pair\}$s$ ]] || exit 1
[[ $rewards =~ [{,]$s\"reward\"$s:[^,}]* ]] && rewards=$BASH_REMATCH
while [[ $rewards =~ $pair(.*) ]]; do
  rewards=${BASH_REMATCH[4]}
  [[ $(printf %.6f "${BASH_REMATCH[2]/true/1}" 2>/dev/null) == [1-9]* ]] || exit 1
done"""


def is_task(folder: Path) -> bool:
    return (folder / "tests/test.sh").is_file() or (folder / "task.toml").is_file()


def _workdir(dockerfile: str) -> str | None:
    """Of its last stage. None if only the built image can tell."""
    stage = re.split(r"(?im)^[ \t]*FROM (?!\S+ import )", dockerfile)[-1]
    folder = posixpath.join("", *re.findall(r'(?im)^[ \t]*WORKDIR[ \t]+"?([^"\n]*[^"\s])', stage))
    return posixpath.normpath(folder) if folder.startswith("/") and "$" not in folder else None


@dataclass(frozen=True)
class HarborTask:
    folder: Path

    @property
    def name(self) -> str:
        """As Harbor's results have it. A bad task.toml is reported for the cases that need it."""
        with suppress(InputError):
            return self._config.task.name or self.folder.name
        return self.folder.name

    @property
    def other_names(self) -> set[str]:
        return {self.folder.name, self.name.rpartition("/")[2]}

    @property
    def paths(self) -> list[Path]:
        """Those that it may put into a case."""
        paths = (self.folder / "tests", self.folder / "environment")
        return [path for path in paths if self._holds(path)]

    def complete(self, case: Case) -> Case:
        """Raises InputError or ValidationError."""
        config, environment = self._config, self._environment(case)
        task = case.task or _CANARY.sub("", self._text("instruction.md")) or None
        if why := case.excluded or self._why_excluded(has_an_image=bool(environment["image"])):
            return case.model_copy(update={"task": task, "excluded": why})
        solution = self._solution()
        tests = f"( {config.verifier.exports}/tests/test.sh )"
        check = Check(
            command="\n".join([_BEFORE_THE_TESTS, tests, _JUDGE_THE_REWARDS]),
            files=self._inside(self.folder / "tests"),
            junit=HARBORS_REPORT,
            solved_by_reference=bool(solution),
            live=True,  # Harbor tests in the agent's own container, where its servers are still up
            timeout=config.verifier.timeout_sec,
        )
        unapplied = [f"the task's {_COMPOSE} is not applied"] * self._has(_COMPOSE)
        given = {
            "environment": environment,
            "task": task,
            "check": check,
            "reference": solution,
            "reference_patch": None,
            "warnings": (*case.warnings, *first_warnings([*config.warnings(), *unapplied])),
        }
        return Case.model_validate(dict(case) | given)

    def _environment(self, case: Case) -> dict[str, Any]:
        """What the log or the operator has said goes before what the task says."""
        spec, own = dict(case.environment), self._config.environment
        folder = self._inside(self.folder / "environment")
        dockerfile = self._text("environment/Dockerfile")
        is_built = self._has("environment/Dockerfile") or self._has(_COMPOSE)
        is_uploaded = own.docker_image and not is_built and any(folder.glob("*"))
        return spec | {
            "image": spec["image"] or own.docker_image or (folder if dockerfile else None),
            "files": spec["files"] or (folder if is_uploaded else None),
            "setup": spec["setup"] if _MOUNTS in spec["setup"] else (_MOUNTS, *spec["setup"]),
            "workdir": spec["workdir"] or own.workdir or _workdir(dockerfile),
            "network": self._config.asks_for_network,
            "env": {**own.variables, **spec["env"]},
        }

    def _why_excluded(self, *, has_an_image: bool) -> str | None:
        if self._config.steps:
            return "it is a multi-step task, and Harbor runs a verifier after each of its steps"
        if self._config.has_a_separate_verifier:
            return "the task has a separate verifier, which Harbor runs in a container of its own"
        if self._config.environment.os.lower() != "linux":
            return f"the task runs on {self._config.environment.os}"
        if not self._has("tests/test.sh"):
            return "the task has no tests/test.sh"
        if self._has(_COMPOSE):
            services = fields_of(fields_of(read_within(self.folder, _COMPOSE)).get("services"))
            if services.keys() != {"main"} or not has_an_image:
                return f"the task needs the containers of its {_COMPOSE}, which are not started"
        return None

    @cached_property
    def _config(self) -> TaskConfig:
        try:
            return TaskConfig.model_validate(load_toml(self._text("task.toml")))
        except ValueError as error:
            problem = describe_invalid(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{self.folder / 'task.toml'}: {problem}") from None

    def _solution(self) -> Actions:
        """One action, so that no step can see the solution's files and no slice is half of it."""
        folder = self.folder / "solution"
        if not self._has("solution/solve.sh"):
            return ()
        paths = [self._inside(path) for path in sorted(folder.rglob("*")) if path.is_file()]
        if sum(path.stat().st_size for path in paths) > _LARGEST_SOLUTION:
            raise InputError(f"{folder} holds more than 16 MiB")
        writes = (
            PatchedFile(str(path.relative_to(self.folder)), path.read_bytes(), True).command()
            for path in paths
        )
        exports = f"export DEBIAN_FRONTEND=noninteractive\n{self._config.solution.exports}"
        run = f"{exports}/solution/solve.sh; status=$?; rm -rf /solution; exit $status"
        lines = [f"( # solution/solve.sh of {self.name!r}", "( cd /", *writes, ")", f"{run} )"]
        return (Command(text="\n".join(lines)),)

    def _has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def _text(self, name: str) -> str:
        path = self._inside(self.folder / name)
        return read_text(path) if path.is_file() else ""

    def _inside(self, path: Path) -> Path:
        if not self._holds(path):
            raise InputError(f"{path} leads outside the task's folder")
        return path

    def _holds(self, path: Path) -> bool:
        with suppress(RuntimeError):  # a loop of links
            return path.resolve().is_relative_to(self.folder)
        return False
