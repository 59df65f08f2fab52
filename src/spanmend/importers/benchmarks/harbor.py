"""A Harbor task's folder, as a check and a reference."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from shlex import join

from pydantic import Field, ValidationError

from spanmend.cases.actions import Actions, Command
from spanmend.cases.case import Case, Check
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.caps import first_warnings
from spanmend.importers.contents import read_text
from spanmend.importers.protocol import Part
from spanmend.importers.toml_text import load_toml

_LARGEST_SOLUTION = 16 * 1024**2
_FROM_THE_HOST = re.compile(r"\$\{[^}:]+(?::-(.*))?\}")
# A reward that a step left must not count, and test.sh exits 0 whatever it found.
_VERIFY = r"""rm -rf /tests /logs/verifier; mkdir -p /logs/verifier; cp -a /check /tests
bash /tests/test.sh
reward=$(cat /logs/verifier/reward.json || cat /logs/verifier/reward.txt) 2>/dev/null
reward=${reward//[[:space:]]}; echo "reward: ${reward:-none was written}"
[[ $reward =~ ^1(\.0*)?$|\"reward\":1(\.0*)?[,}]|^\{\"[^\"]*\":1(\.0*)?\}$ ]]"""


class _Section(Part):
    env: dict[str, str] = Field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        """Harbor fills `${NAME}` and `${NAME:-default}` from the host, which no sandbox sees."""
        values = {
            name: found[1] if (found := _FROM_THE_HOST.fullmatch(value)) else value
            for name, value in self.env.items()
        }
        return {name: value for name, value in values.items() if value is not None}

    @property
    def exports(self) -> str:
        given = [f"{name}={value}" for name, value in self.variables.items()]
        return f"export {join(given)}\n" if given else ""


class _Environment(_Section):
    docker_image: str | None = None
    workdir: str | None = None
    allow_internet: bool = True


class _Verifier(_Section):
    timeout_sec: float = 600


class _Config(Part):
    environment: _Environment = Field(default_factory=_Environment)
    verifier: _Verifier = Field(default_factory=_Verifier)
    solution: _Section = Field(default_factory=_Section)

    @property
    def warnings(self) -> list[str]:
        return [
            f"task.toml takes {name} from the host, so it is not set"
            for section in (self.environment, self.verifier, self.solution)
            for name in sorted(section.env.keys() - section.variables.keys())
        ]


def is_task(folder: Path) -> bool:
    return (folder / "tests/test.sh").is_file()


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
        return self.folder.name

    @property
    def tests(self) -> Path:
        return self._inside(self.folder / "tests")

    def complete(self, case: Case) -> Case:
        config = self._config()
        # Harbor runs the tests in the agent's own container, where its servers are still up.
        timeout = config.verifier.timeout_sec
        command = config.verifier.exports + _VERIFY
        solution = self._solution(config.solution.exports)
        check = Check(
            command=command,
            files=self.tests,
            solved_by_reference=bool(solution),
            live=True,
            timeout=timeout,
        )
        dockerfile = self._text("environment/Dockerfile")
        spec = dict(case.environment)
        spec["image"] = spec["image"] or config.environment.docker_image
        spec["workdir"] = spec["workdir"] or config.environment.workdir or _workdir(dockerfile)
        spec["network"] = config.environment.allow_internet
        spec["env"] = {**config.environment.variables, **spec["env"]}
        unbuilt = f"build {self.name}'s Dockerfile and give it as --image; it was not used"
        warnings = (*case.warnings, *first_warnings(config.warnings))
        given = {
            "environment": spec,
            "task": case.task or self._text("instruction.md") or None,
            "check": check,
            "reference": solution,
            "reference_patch": None,
            "warnings": (*warnings, *[unbuilt] * bool(dockerfile and not spec["image"])),
        }
        return Case.model_validate(dict(case) | given)

    def _config(self) -> _Config:
        try:
            return _Config.model_validate(load_toml(self._text("task.toml")))
        except ValueError as error:
            problem = describe_invalid(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{self.folder / 'task.toml'}: {problem}") from None

    def _solution(self, exports: str) -> Actions:
        """One action, so that no step can see the solution's files and no slice is half of it."""
        folder = self.folder / "solution"
        if not (folder / "solve.sh").is_file():
            return ()
        paths = [self._inside(path) for path in sorted(folder.rglob("*")) if path.is_file()]
        if sum(path.stat().st_size for path in paths) > _LARGEST_SOLUTION:
            raise InputError(f"{folder} holds more than 16 MiB")
        writes = (
            PatchedFile(str(path.relative_to(self.folder)), path.read_bytes(), True).command()
            for path in paths
        )
        run = f"{exports}bash /solution/solve.sh; status=$?; rm -rf /solution; exit $status"
        lines = [f"( # solution/solve.sh of {self.name!r}", "( cd /", *writes, ")", f"{run} )"]
        return (Command(text="\n".join(lines)),)

    def _text(self, name: str) -> str:
        path = self._inside(self.folder / name)
        return read_text(path) if path.is_file() else ""

    def _inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.folder):
            raise InputError(f"{path} leads outside the task's folder")
        return path
