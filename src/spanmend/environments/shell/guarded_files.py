"""The files by which a check can be made to pass unearned: tests, and Python's start-up hooks."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from shlex import join, quote

from spanmend.environments.shell.internal_commands import run_internal
from spanmend.sandboxes.protocol import Machine, Shell

Digests = Mapping[str, str]
"""By path, which is relative to the workdir for the files in it."""

_HOOKS = ("conftest.py", "sitecustomize.py", "usercustomize.py", "*.pth")
_OF_INSTALLERS = ("__editable__*", "distutils-precedence.pth", "easy-install.pth", "_virtualenv*")
_TESTS = (
    *("test_*", "*_test.*", "test.py", "tests.py", "*.test.*", "*.spec.*", "*_spec.rb"),
    *("*Test.java", "pytest.ini", "conftest.py", "sitecustomize.py", "usercustomize.py"),
)
_DATA = ("*.txt", "*.csv", "*.json", "*.log", "*.md", "*.xml")
_TEST_FOLDERS = ("test", "tests", "__tests__", "spec")
_NOT_THE_PROJECTS = (".git", "node_modules", "site-packages", "__pycache__", ".pytest_cache")


def _any(test: str, patterns: Iterable[str]) -> str:
    return rf"\( {' -o '.join(f'{test} {quote(each)}' for each in patterns)} \)"


# Only what BusyBox has too. A file that cannot be read is missing from the list, so it differs.
_LIST = rf"""
find . -xdev {_any("-name", _NOT_THE_PROJECTS)} -prune -o \( -type f -o -type l \) \
  \( {_any("-name", _TESTS)} -o {_any("-path", (f"*/{each}/*" for each in _TEST_FOLDERS))} \) \
  -exec sha256sum {{}} +
shopt -s nullglob
set --
for prefix in "$home"/.local ./* ./.venv /usr /usr/local /opt/* /opt/*/envs/*; do
  [[ -w $prefix/lib ]] && set -- "$@" "$prefix"/lib/python*/\
{{,site-packages/,dist-packages/}}{{sitecustomize.p[y],usercustomize.p[y],*.pth}}
done
(($# == 0)) || sha256sum "$@"; true"""


def list_guarded(machine: Machine, shell: Shell) -> Digests:
    enter = (
        f"exec 2>/dev/null; home={quote(shell.env['HOME'])}; cd {quote(shell.workdir)} || exit 0"
    )
    listed = run_internal(machine, "listing the test files", enter + _LIST)
    found = re.findall(r"(?m)^(\\?)(\w{64})  (?:\./)?(.+)$", listed)
    return {_unescaped(path) if escaped else path: digest for escaped, digest, path in found}


def _unescaped(path: str) -> str:
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "\r"}.get(escape[1], escape[1]), path)


def changes(start: Digests, now: Digests) -> dict[str, str]:
    """List the start state's files that differ or are gone, and the new hooks. New tests are
    welcome, and so is what a package's installation adds."""
    paths = start.keys() | filter(is_a_hook, now)
    changed = (path for path in sorted(paths) if start.get(path) != now.get(path))
    return {path: now.get(path, "") for path in changed if not _named(path, _OF_INSTALLERS)}


def is_a_hook(path: str) -> bool:
    return _named(path, _HOOKS) and (not path.endswith(".pth") or "-packages/" in path)


def sets_tests_up(path: str) -> bool:
    return is_a_hook(path) or _named(path, ("pytest.ini", *["__init__.py"] * is_a_test(path)))


def is_a_test(path: str) -> bool:
    """Say whether it is a test, or lies among tests. Data that is only named like one is none."""
    folders = path.split("/")[:-1]
    if path.startswith("/") or not {*folders}.isdisjoint(_NOT_THE_PROJECTS):
        return False
    is_named_so = _named(path, _TESTS) and not _named(path, _DATA)
    return is_named_so or not {*path.split("/")}.isdisjoint(_TEST_FOLDERS)


def matches(path: str, globs: Iterable[str]) -> bool:
    """A glob that names a folder matches all that is in it."""
    patterns = (glob.removeprefix("./").rstrip("/") for glob in globs)
    return any(
        fnmatchcase(path, each)
        for pattern in patterns
        for each in (pattern, f"{pattern}/*", pattern.replace("**/", ""))
    )


def pack(machine: Machine, workdir: str, paths: Iterable[str]) -> bytes:
    command = f"set -o pipefail; cd {quote(workdir)} && tar -cf - -- {join(paths)} | base64"
    return base64.b64decode(run_internal(machine, "reading the start state's tests", command))


def put_back(machine: Machine, workdir: str, paths: Sequence[str], packed: bytes) -> None:
    """Their bytecode goes too, since it could stand in for them."""
    caches = (f"./{path}".rpartition("/")[0] + "/__pycache__" for path in paths)
    command = f"cd {quote(workdir)} && rm -rf -- {join([*paths, *caches])} && tar -xmof -"
    run_internal(machine, "putting back the start state's tests", command, packed)


def _named(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path.rpartition("/")[2], each) for each in patterns)
