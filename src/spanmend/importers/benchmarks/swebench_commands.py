"""The commands that install a SWE-bench instance's project and run its tests."""

import re
import shlex
from collections.abc import Sequence

from spanmend.cases.case import TestRunner
from spanmend.environments.shell.runner_output import START_OF_TESTS

_ACTIVATE = "[ ! -d /opt/miniconda3/envs/testbed ] || . /opt/miniconda3/bin/activate testbed"
_RUNNERS: dict[TestRunner, str] = {
    "pytest": "python -m pytest -rA -p no:cacheprovider",
    "django": "LC_ALL=C.UTF-8 PYTHONIOENCODING=utf8 python tests/runtests.py --verbosity 2 "
    "--settings=test_sqlite --parallel 1",
    "sympy": "PYTHONWARNINGS=ignore::UserWarning,ignore::SyntaxWarning python bin/test "
    "-C --verbose",
}
# Old versions of astropy bring a pytest that has no -rA.
_FOR_ASTROPY = " -vv -o console_output_style=classic --tb=no"
# Given one file that does not exist, pytest runs nothing.
_EXISTING = 'for file; do shift; [ ! -e "$file" ] || set -- "$@" "$file"; done'

_PIP = "python -m pip install"
_INSTALLS = {
    r"django/django [12]\.": "python setup.py install",
    r"matplotlib/matplotlib [12]\.": "python setup.py build; python setup.py install",
    r"matplotlib/matplotlib 3\.[89]": f"{_PIP} --no-build-isolation -e .[dev]",
    r"mwaskom/seaborn (?!0\.11)|marshmallow-code/marshmallow ": f"{_PIP} -e .[dev]",
    r"astropy/astropy |sphinx-doc/sphinx ": f"{_PIP} -e .[test]",
    r"pvlib/pvlib-python ": f"{_PIP} -e .[all]",
    r"psf/requests ": f"{_PIP} .",
    r"scikit-learn/scikit-learn ": f"{_PIP} --no-use-pep517 --no-build-isolation -e .",
    r"(django/django|matplotlib/matplotlib|mwaskom/seaborn|pallets/flask|pydata/xarray"
    r"|pydicom/pydicom|pylint-dev/astroid|pylint-dev/pylint|pytest-dev/pytest|pyvista/pyvista"
    r"|sqlfluff/sqlfluff|sympy/sympy) ": f"{_PIP} -e .",
}
"""What swebench 4.1 runs, by the first pattern that fits a row's repository and version."""

_PIP_INSTALL = re.compile(
    r"(?<![\w./-])(?:[\w./-]*python[\d.]* -m |uv )?[\w./-]*pip[\d.]* install"
    r"(?P<editable>(?=[^\n;&|]* (?:-v*e|--editable)))?"
)
_OFFLINE = "PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0"  # pip reads this 0 as "do not isolate"
_HERE_PATCH = re.compile(r"^git apply [^\n<]*<<'(\w+)'\n(.*?)^\1$\n?", re.MULTILINE | re.DOTALL)
_TOUCHED = re.compile(r"^diff --git a/(.*) b/(.*)", re.MULTILINE)
_ONLY_SHOWS = re.compile(r"git (?:status|show|-c core\.fileMode=false diff \w+)")
_RESETS = re.compile(r"(?:git checkout [0-9a-f]{7,40}(?: --)?|rm -f)(?= |$)(.*)")


def default_runner(runner: TestRunner, repository: str) -> str:
    """Give the command that runs the tests of a row that brings none."""
    return _RUNNERS[runner] + _FOR_ASTROPY * repository.startswith("astropy/")


def default_install(repository: str, version: str) -> str:
    """Give the install step of a row that brings none. It is empty for an unknown repository."""
    fitting = (
        step for rows, step in _INSTALLS.items() if re.match(rows, f"{repository} {version}")
    )
    return next(fitting, "")


def script_of(prepare: Sequence[str], runner: str, tests: Sequence[str], *, are_files: bool) -> str:
    """Write the script for a row that has no `eval_script`."""
    named = [f"set -- {shlex.join(tests)}", *[_EXISTING] * are_files]
    lines = [_ACTIVATE, *prepare, f"echo '{START_OF_TESTS}'", *named, f'{runner} "$@"']
    return "\n".join(filter(None, lines))


def patched_paths(patch: str) -> list[str]:
    """List the files that a patch adds or changes, and the new names of those that it renames."""
    paths = re.findall(r"^(?:\+\+\+ b/|rename to )(.*?)\s*$", patch, re.MULTILINE)
    return list(dict.fromkeys(paths))


def without_its_patch(script: str, test_patch: str) -> str | None:
    """Take out of an `eval_script` the lines that reset the test files and apply `test_patch`.

    The check writes those files itself, so that they are known to be the check's, and so that no
    file of the agent's makes the patch fail. None means that the script does so in another way.
    """
    if found := _HERE_PATCH.search(script):
        if found[2].strip("\n") != test_patch.strip("\n"):
            return None
        script = script[: found.start()] + script[found.end() :]
    elif "git apply" in script:
        return None
    paths = {path for both in _TOUCHED.findall(test_patch) for path in both}
    kept = [line for line in script.split("\n") if not _is_spare(line, paths)]
    resets = (line for line in kept if _RESETS.search(line))
    return None if any(path in line for line in resets for path in paths) else "\n".join(kept)


def _is_spare(line: str, paths: set[str]) -> bool:
    """Say whether a line only shows the repository's state, or only resets some of these files."""
    named = [found and found[1].split() for found in map(_RESETS.fullmatch, line.split(" && "))]
    only_resets = all(files is not None and paths.issuperset(files) for files in named)
    return only_resets or bool(_ONLY_SHOWS.fullmatch(line))


def offline(script: str) -> str:
    """Leave out editable installs, which the tests can do without, and keep pip from waiting.

    Any other install must still run, or the tests would import an old copy of the project.
    """
    return _PIP_INSTALL.sub(
        lambda pip: f"{_OFFLINE if pip['editable'] is None else ':'} {pip[0]}", script
    )


def naming_skips(script: str) -> str:
    """Add -v to pytest's flags, since its summary gives only the line of a skipped test."""
    return re.sub(r"(?m)^tox .*? --(?= )", r"\g<0> -v", re.sub(r" -rA(?!\S)", " -vrA", script))
