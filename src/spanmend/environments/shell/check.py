"""A shell case's check: protected paths, then the command, then its JUnit report."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from shlex import join, quote
from xml.etree import ElementTree

from spanmend.cases.case import Check
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.chores import chore, unpack
from spanmend.sandboxes.protocol import Machine, Shell

Listing = Mapping[str, str]
"""What each path is: its kind, its mode and, for a file, its digest."""

_OUTPUT_KEPT = 4096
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
    listed = chore(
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


def run_check(machine: Machine, check: Check, steps: Shell, protected: Listing) -> Verdict:
    """Spends the machine: the check's files stay in it."""
    if not check.live:
        machine.reboot()
    state = machine.state_key()
    return _verdict(machine, check, steps, protected).model_copy(update={"state": state})


def _verdict(machine: Machine, check: Check, steps: Shell, protected: Listing) -> Verdict:
    now, _ = list_protected(machine, check, steps.workdir)
    if changed := sorted({path for path, _ in now.items() ^ protected.items()}):
        more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
        return Verdict(passed=False, reason=f"tampering with {', '.join(changed[:5])}{more}")
    report = quote(str(Path(steps.workdir, check.junit))) if check.junit else None
    # Bytecode could stand in for a protected source, and an old report for this check's own.
    stale = {
        quote(str(Path(steps.workdir, path).with_name("__pycache__")))
        for path in protected
        if path.endswith(".py")
    }
    stale |= {path for path in (report, check.files and "/check") if path}
    if stale:
        chore(machine, "clearing the check's paths", f"rm -rf {' '.join(stale)}")
    if check.files:
        unpack(machine, check.files, "/check")
    variables = {k: v for k, v in steps.env.items() if k not in _START_UP_VARIABLES}
    shell = Shell(workdir=steps.workdir, env=variables, timeout=check.timeout)
    ran = machine.run(check.command, shell, keep=_OUTPUT_KEPT)
    if ran.timed_out:
        reason = f"the check timed out after {check.timeout:g} s"
    elif ran.exit_code:
        reason = f"the check exited {ran.exit_code}"
    elif report:
        reason = _fault_in_report(machine, report, check.must_pass)
    else:
        reason = ""
    return Verdict(
        passed=not reason,
        reason=reason,
        exit_code=ran.exit_code,
        output=ran.output,
        timed_out=ran.timed_out,
        output_sha256=ran.clipped.sha256 if ran.clipped else None,
    )


def _fault_in_report(machine: Machine, report: str, must_pass: tuple[str, ...]) -> str:
    text = chore(machine, "reading the JUnit report", f"test ! -f {report} || cat {report}")
    if not text:
        return "the check exited 0 but wrote no JUnit report, so it did not show that its tests ran"
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        return f"the check's JUnit report is not XML: {error}"
    passed: dict[str, bool] = {}
    for test in root.iter("testcase"):
        clean = not any(part.tag in ("failure", "error", "skipped") for part in test)
        name, owner = test.get("name", ""), test.get("classname", "")
        for alias in (name, f"{owner}.{name}"):
            passed[alias] = clean and passed.get(alias, True)
    if missing := [name for name in must_pass if not passed.get(name)]:
        return f"the check's JUnit report does not show these as passed: {', '.join(missing)}"
    return "" if any(passed.values()) else "the check's JUnit report holds no test that passed"
