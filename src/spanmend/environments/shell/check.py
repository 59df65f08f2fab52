"""A shell case's check: protected paths, then the command, then which tests passed."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote
from xml.etree import ElementTree

from spanmend.cases.actions import Observation
from spanmend.cases.case import Check
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.ctrf import HARBORS_REPORT, as_junit
from spanmend.environments.shell.failure_messages import failure_messages
from spanmend.environments.shell.internal_commands import LARGEST_ANSWER, run_internal, unpack
from spanmend.environments.shell.patched_files import PatchedFile
from spanmend.environments.shell.runner_output import (
    TestReport,
    read_junit,
    read_output,
    read_runner,
)
from spanmend.sandboxes.output import OutputBuffer
from spanmend.sandboxes.protocol import Machine, Shell
from spanmend.text import clip, name_some

Listing = Mapping[str, str]
"""What each path is: its kind, its mode and, for a file, its digest."""

_OUTPUT_KEPT = 4096
_NOT_FOUND = 127
_MISSING = re.compile(
    r"""[: ]\ ([^\s:]+):\ (?:command\ )?not\ found$
    | :\ No\ module\ named\ ([\w.]+)$
    | ^make\S*:\ ([^\s:]+):\ No\ such\ file""",
    re.MULTILINE | re.VERBOSE,
)
_MISSING_SCRIPT = re.compile(r": ([^\s:]+): No such file")
_TAKES_V = re.compile(
    r"\b(?:python[\d.]*(?: -\w+)* -m unittest(?: +discover)?|go test(?! +-C))(?=\s|;|$)"
)
_START_UP_VARIABLES = ("BASH_ENV", "ENV")

# Running Python tests writes __pycache__ beside them, which is no tampering. A link counts both as
# itself and as what it leads to. Whatever find cannot read is missing from the list, so it differs.
_LIST_PROTECTED = r"""
shopt -s globstar dotglob nullglob; IFS=
paths=()
for pattern; do
  before=${#paths[@]}
  for path in $pattern; do
    [[ $path == /* ]] || path=./$path
    [[ -e $path || -L $path ]] && paths+=("${path%/}")
  done
  ((${#paths[@]} > before)) || printf 'no match\n%s\0' "$pattern"
done
((${#paths[@]})) || exit 0
printf '%s\0' "${paths[@]}" | xargs -0 bash -c '
  find -L "$@" -xdev -name __pycache__ -prune -o -path "*/__pycache__/*" \
    -o -printf "%y %m\n%p\0" \( -xtype l -printf "link\n%p\0" , -type f -exec sha256sum -z {} + \)
  hash find sha256sum' _
"""


def list_protected(machine: Machine, check: Check, workdir: str) -> tuple[Listing, list[str]]:
    """Also gives the patterns that match nothing. A protected folder protects all that is in it."""
    if not check.protect:
        return {}, []
    enter = f"cd {quote(workdir)} || exit 0; set -- {join(check.protect)}"
    listed = run_internal(
        machine, "listing the protected paths", f"exec 2>/dev/null; {enter}{_LIST_PROTECTED}"
    )
    facts, unmatched = defaultdict(set), []
    for entry in filter(None, listed.split("\0")):
        fact, path = re.split(r"(?<=^[0-9a-f]{64})  |\n", entry, maxsplit=1)
        if fact == "no match":
            unmatched.append(path)
        else:
            facts[path.removeprefix("./")].add(fact)
    return {path: " ".join(sorted(each)) for path, each in facts.items()}, unmatched


@dataclass(frozen=True)
class PreparedCheck:
    check: Check
    steps: Shell
    protected: Listing
    """As it was after setup."""
    patched: list[PatchedFile]


def tampering_with_protected(machine: Machine, terms: PreparedCheck, programs: Listing) -> str:
    # The programs first, since the listing is made with them.
    if not (changed := programs.keys() - terms.protected.keys()):
        now = {**list_protected(machine, terms.check, terms.steps.workdir)[0], **programs}
        changed = {path for path, _ in now.items() ^ terms.protected.items()}
    return f"tampering with {name_some(sorted(changed))}" if changed else ""


def run_check(machine: Machine, terms: PreparedCheck) -> Verdict:
    """Run the check's command. That spends the machine, since the check's files stay in it."""
    check, workdir, command = terms.check, terms.steps.workdir, terms.check.command
    _prepare(machine, terms)
    variables = {k: v for k, v in terms.steps.env.items() if k not in _START_UP_VARIABLES}
    if not (check.runner or check.junit or re.search(r"(?<!\|)\|(?!\|)", check.command)):
        # So these runners name the tests that passed too. A pipe might search those names.
        variables["PYTEST_ADDOPTS"] = f"{variables.get('PYTEST_ADDOPTS', '')} -rpfEx".strip()
        command = (
            command if re.search("[>`]|\\$\\(", command) else _TAKES_V.sub(r"\g<0> -v", command)
        )
    shell = Shell(workdir=workdir, env=variables, timeout=check.timeout)
    ran = machine.run(command, shell, keep=LARGEST_ANSWER)
    junit = _junit_report(machine, terms)
    report, fault = _report(check, junit, ran.output, workdir)
    unmet = report.not_passed(check.must_pass, check.may_skip)
    failed = unmet or [name for name, result in report.results.items() if result == "failed"]
    messages = failure_messages(junit, ran.output, failed, report.messages)
    if ran.timed_out:
        reason = f"the check timed out after {check.timeout:g} s"
    else:
        reason = (
            f"the check exited {ran.exit_code}" if ran.exit_code and not check.runner else fault
        )
    lacks = _lacks(ran) if reason and not report.results else None
    if not ran.clipped:
        (kept := OutputBuffer(_OUTPUT_KEPT)).write(ran.output.encode())
        ran = kept.observation(ran.exit_code)
    return Verdict(
        passed=not reason,
        reason=reason,
        exit_code=ran.exit_code,
        output=clip(ran.output, _OUTPUT_KEPT) if len(ran.output) > 2 * _OUTPUT_KEPT else ran.output,
        timed_out=ran.timed_out,
        output_sha256=ran.clipped.sha256 if ran.clipped else None,
        tests=report.results,
        tests_passed=report.passed,
        lacks=lacks,
        unmet=(*unmet,),
        messages=messages,
    )


def _lacks(ran: Observation) -> str | None:
    end = ran.output[-_OUTPUT_KEPT:]
    found = _MISSING.search(end) or (ran.exit_code == _NOT_FOUND and _MISSING_SCRIPT.search(end))
    return found[found.lastindex or 0] if found else None


def _prepare(machine: Machine, terms: PreparedCheck) -> None:
    check, workdir = terms.check, terms.steps.workdir
    # Bytecode could stand in for a protected source, and an old report for this check's own.
    sources = [*terms.protected, *(file.path for file in terms.patched)]
    stale = {Path(workdir, path).with_name("__pycache__") for path in sources if path[-3:] == ".py"}
    stale |= {Path(workdir, path) for path in (check.junit, check.files and "/check") if path}
    if stale:
        run_internal(machine, "clearing the check's paths", f"rm -rf {join(map(str, stale))}")
    if check.files:
        unpack(machine, check.files, "/check")
    if terms.patched:
        enter = f"mkdir -p {quote(workdir)} && cd {quote(workdir)}"
        writes = "".join(f"{{ {file.command()}\n}} || exit\n" for file in terms.patched)
        run_internal(machine, "writing the check's patch", f"{enter} || exit\n{writes}")


def _junit_report(machine: Machine, terms: PreparedCheck) -> str:
    if not terms.check.junit:
        return ""
    file = quote(str(Path(terms.steps.workdir, terms.check.junit)))
    read = f"test ! -f {file} || cat {file}"
    return as_junit(run_internal(machine, "reading the JUnit report", read))


def _report(check: Check, junit: str, output: str, workdir: str) -> tuple[TestReport, str]:
    """Read each test's result, and say why those make the check fail, if they do."""
    if check.runner:
        return _required("output", check, read_runner(check.runner, output))
    is_required = check.junit and (check.junit != HARBORS_REPORT or check.must_pass)
    if not is_required:
        with suppress(ElementTree.ParseError):
            report = read_junit(junit)
            # The output has other names for the same tests, so it does not stand in for none.
            return report if report.results else TestReport(), ""
        return read_output(output, workdir), ""
    if not junit:
        unshown = "so it did not show that its tests ran"
        return TestReport(), f"the check exited 0 but wrote no JUnit report, {unshown}"
    try:
        return _required("JUnit report", check, read_junit(junit))
    except ElementTree.ParseError as error:
        return TestReport(), f"the check's JUnit report is not XML or CTRF: {error}"


def _required(source: str, check: Check, report: TestReport) -> tuple[TestReport, str]:
    if missing := report.not_passed(check.must_pass, check.may_skip):
        return report, f"the check's {source} does not show these as passed: {name_some(missing)}"
    return report, "" if report.passed else f"the check's {source} holds no test that passed"
