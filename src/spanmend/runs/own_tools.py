"""What --tools and --mcp add to a log: the code of the tools, and the files around it."""

import os
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from spanmend.environments.own_tools.spec import Functions, McpServer
from spanmend.errors import InputError
from spanmend.importers.inputs import is_run
from spanmend.importers.overrides import OwnTools
from spanmend.runs.staging import STAGING
from spanmend.sandboxes.project import Project, is_an_environment
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.sessions.repository import Repository
from spanmend.settings.flows import RecordingSettings

_MOST_FILES, _MOST_BYTES = 5000, 100 * 1024**2


@contextmanager
def own_tools(settings: RecordingSettings, apart: Collection[Path]) -> Iterator[OwnTools | None]:
    """Its files last as long as this context. `apart` are folders that are none of them."""
    if not (settings.tools or settings.mcp):
        yield None
        return
    module = Path(settings.tools).resolve() if settings.tools else None
    if module and not (module.is_file() and module.suffix == ".py"):
        raise InputError(f"tools: {settings.tools} is no Python file")
    here = Path(settings.project).resolve()
    root = Path(settings.files).resolve() if settings.files else _root_of(module, here)
    if not root.is_dir() or (module and not module.is_relative_to(root)):
        raise InputError(f"files: {settings.files} should be the folder that holds the tools")
    source: Functions | McpServer
    if module:
        source = Functions(module=str(module.relative_to(root)), judge=settings.judge or "judge")
    else:
        # The sandbox has the files in another place, where the server and the check start.
        command, verify = (
            text.replace(f"{root}/", "$PWD/") for text in (settings.mcp, settings.verify)
        )
        source = McpServer(command=command, verify=verify)
    logs = [Path(each).resolve() for each in settings.inputs]
    files = _files(root, {*apart, *logs} - {root}, is_chosen=bool(settings.files))
    with scratch_folder() as folder:
        with tarfile.open(archive := folder / "files.tar", "w", dereference=False) as packed:
            for path in sorted({*_within_limits(root, files), *filter(None, [module])}):
                packed.add(path, str(path.relative_to(root)), recursive=False)
        yield OwnTools(source, archive)


def _root_of(module: Path | None, here: Path) -> Path:
    """A module in the repository in which the user stands is run from there, as the user would."""
    if module is None:
        return here
    if module.is_relative_to(here) and (project := Project.around(here)):
        return here if project == Project.around(module.parent) else module.parent
    return next(each for each in module.parents if not (each / "__init__.py").exists())


def _files(root: Path, apart: Collection[Path], *, is_chosen: bool) -> Iterator[Path]:
    """Unless the user chose the folder, what git ignores stays out, and so do hidden files."""
    if not is_chosen and Path.home().resolve().is_relative_to(root):
        yield from root.glob("*.py")
        return
    listed = None
    if not is_chosen and Project.around(root):
        listed = {root / path for path in Repository(root).working_files()} or None
    wanted = listed and {folder for path in listed for folder in (path, *path.parents)}

    def is_wanted(path: Path) -> bool:
        is_hidden = path.name == ".git" or (path.name.startswith(".") and not (is_chosen or listed))
        is_ours = path.name == "__pycache__" or is_run(path) or (path / STAGING).is_dir()
        is_apart = path in apart or is_an_environment(path) or (wanted and path not in wanted)
        return not (is_hidden or is_ours or is_apart)

    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if is_wanted(Path(folder, name))]
        yield from (Path(folder, name) for name in folders if Path(folder, name) != root / "runs")
        yield from filter(is_wanted, (Path(folder, name) for name in names))


def _within_limits(root: Path, paths: Iterator[Path]) -> Iterator[Path]:
    size = 0
    for count, path in enumerate(paths, 1):
        if count > _MOST_FILES or (size := size + path.lstat().st_size) > _MOST_BYTES:
            raise InputError(
                f"{root} holds over {_MOST_FILES:,} files or 100 MiB, and a run stores the tools' "
                "files. Give a smaller folder as --files, and show large data with --mount"
            )
        yield path
