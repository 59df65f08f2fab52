"""What `spanmend verify` prints."""

from collections.abc import Sequence

from spanmend.cli import terminal
from spanmend.reports.verifying import Verified
from spanmend.text import count, name_some

_FAULTS_SHOWN = 10


def print_verified(found: Verified, *, files_too: bool, re_execute: bool) -> None:
    intact = f"intact: {count(found.records, 'record')}"
    intact += ", and the files that they seal" if files_too else "; its files were not looked at"
    _say("integrity", found.faults["integrity"], "FAILED", intact)
    if found.records:
        _print_claims(found)
    else:
        terminal.say("No record could be read, so nothing more can be said.")
    if re_execute:
        _print_re_execution(found)


def _print_claims(found: Verified) -> None:
    if found.pinned or found.own_key:
        signer = f"{'pinned' if found.pinned else 'your own key'}: {found.signed_by}"
    else:
        signer = f"not pinned: {found.signed_by} could be anyone's; trust only what was re-executed"
    _say("signer", found.faults["signer"], "FAILED", signer)
    governed = "holds: every action was started before it ended"
    _say("governance", found.faults["governance"], "FAILED", governed)
    grounded = f"grounded: {count(found.successes, 'claim')} of success, bound to passed checks"
    otherwise = grounded if found.successes else "not asserted: no success is claimed"
    _say("ground truth", found.faults["ground_truth"], "not grounded", otherwise)


def _print_re_execution(found: Verified) -> None:
    if (done := found.re_executed) is None:
        terminal.say("re-execution  not tried, since the seal does not hold")
        return
    exact = count(sum(each.exact for each in done), "exact certificate")
    passed, explained = sum(e.passed for e in done), sum(e.explained for e in done)
    parts = [f"{count(passed, 'case')} passed again, and {exact} held"] * bool(passed)
    parts += [f"{count(explained, 'explanation')} came out as sealed"] * bool(explained)
    held = f"holds: {'; '.join(parts)}"
    otherwise = held if done else "there is no success to re-execute"
    _say("re-execution", found.faults["re_execution"], "FAILED", otherwise)
    if withheld := sorted({path for each in done for path in each.without if not each.fault}):
        terminal.say(f"{'':14}it held without the withheld {name_some(withheld)}")
    if any(each.unpinned for each in done):
        terminal.say(f"{'':14}unpinned: cases with no image ran on programs that no seal covers")


def _say(heading: str, faults: Sequence[str], if_faults: str, otherwise: str) -> None:
    terminal.say(f"{heading:14}{if_faults if faults else otherwise}")
    for fault in faults[:_FAULTS_SHOWN]:
        terminal.say(f"{'':14}{fault}")
    if len(faults) > _FAULTS_SHOWN:
        terminal.say(f"{'':14}and {len(faults) - _FAULTS_SHOWN} more")
