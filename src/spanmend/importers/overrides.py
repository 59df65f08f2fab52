"""What the operator adds to every case, since a log seldom holds its start state or a check."""

from collections.abc import Sequence
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple

from spanmend.cases.case import Case, Check, EnvironmentSpec
from spanmend.environments.own_tools.spec import HOW_TO_RUN_THEM, Functions, McpServer, OwnToolsSpec
from spanmend.environments.shell.spec import ShellSpec, is_an_images_folder, name_or_path
from spanmend.errors import InputError
from spanmend.importers.benchmarks.tasks import BenchmarkTasks

_KEPT_OF_A_CHECK = ("files", "patch", "protect", "unprotect", "live", "timeout")


class OwnTools(NamedTuple):
    source: Functions | McpServer
    files: Path


class Overrides:
    """A case whose environment has no such thing as one of them names is refused."""

    def __init__(
        self,
        *,
        task: Sequence[str] = (),
        verify: str = "",
        junit: str = "",
        unprotect: Sequence[str] = (),
        image: str = "",
        files: str = "",
        workdir: str = "",
        allow_network: bool = False,
        own_tools: OwnTools | None = None,
    ) -> None:
        self._allow_network, self.own_tools = allow_network, own_tools
        self._tasks = BenchmarkTasks([*map(Path, task)])
        self._verify = verify
        of_the_check = {"junit": junit, "unprotect": (*unprotect,)}
        self._of_the_check = {name: value for name, value in of_the_check.items() if value}
        self._fields: dict[str, Any] = {"workdir": workdir} if workdir else {}
        if own_tools:  # it was made of `files` and `verify`
            self._fields, self._verify = self._fields | own_tools._asdict(), ""
        elif files:
            self._fields["files"] = _existing("files", files)
        if image:
            is_path = isinstance(name_or_path(image), Path) or is_an_images_folder(Path(image))
            self._fields["image"] = _existing("image", image) if is_path else image

    @property
    def paths(self) -> list[Path]:
        """Those that it may put into a case."""
        own = (value for value in self._fields.values() if isinstance(value, Path))
        return [*self._tasks.paths, *own]

    def for_a_log(self, case: Case) -> Case:
        """A log cannot ask for the network as a case file does, so the grant asks for it."""
        asks = self._allow_network and isinstance(case.environment, ShellSpec)
        return case.with_environment(network=True) if asks else case

    def apply(self, case: Case) -> Case:
        """Raises InputError or ValidationError."""
        spec = case.environment
        self._require_usable(spec)
        if self._fields:
            replaced = {f"environment.{name}" for name in self._fields}
            kept_out = tuple(file for file in case.withheld_files if file.field not in replaced)
            spec = spec.model_validate(dict(spec) | self._fields)
            case = case.model_copy(update={"environment": spec, "withheld_files": kept_out})
        if self._tasks.by_name:
            if task := self._tasks.find(case):
                case = task.complete(case)
                if not case.task_id and task.name != case.id:
                    case = _warned(case, f"it names no task, and was given {task.name}")
            else:
                unmatched = f"no task of --task is called {case.task_id or case.id}"
                case = _warned(case, unmatched)
        if self._verify:
            kept = {name: value for name, value in case.check or () if name in _KEPT_OF_A_CHECK}
            case = case.model_copy(update={"check": Check(command=self._verify, **kept)})
        if self._of_the_check:
            if not case.check:
                raise InputError(f"--{next(iter(self._of_the_check))} needs a check; see --verify")
            check = Check.model_validate(dict(case.check) | self._of_the_check)
            case = case.model_copy(update={"check": check})
        return case

    def _require_usable(self, spec: EnvironmentSpec) -> None:
        if isinstance(spec, OwnToolsSpec) and not (spec.source or self.own_tools):
            raise InputError(f"nothing runs its agent's tools; {HOW_TO_RUN_THEM}")
        if self.own_tools and not isinstance(spec, OwnToolsSpec):
            raise InputError(f"--tools and --mcp cannot be used with a {spec.kind} case")
        unused = [name for name in self._fields if name not in type(spec).model_fields]
        unused += ["verify"] if self._verify and not spec.takes_check else []
        unused += ["task"] if self._tasks.by_name and not isinstance(spec, ShellSpec) else []
        if unused:
            raise InputError(
                f"--{unused[0]} cannot be used with a {spec.kind} case. Drop the flag, or leave "
                "the case out with --filter"
            )


def _warned(case: Case, warning: str) -> Case:
    return case.model_copy(update={"warnings": (*case.warnings, warning)})


def _existing(flag: str, given: str) -> Path:
    if not (path := Path(expanduser(given))).exists():  # noqa: PTH111 - it never raises
        raise InputError(f"{flag}: {given} does not exist")
    return path.resolve()
