"""Compare the fix loop's arms on failed InterCode episodes, with the same requests for each.

    python measure.py RESULTS MODEL BASE_URL FOLDER [tuning]

The last step of each episode is replaced, since InterCode judges the last output. The first reply
is asked for once, and every arm goes on from it. Each case and arm is a run of its own under
FOLDER, and finished ones are kept.
"""

import shutil
import sys
from hashlib import sha256
from pathlib import Path

import spanmend
from spanmend.cases.case import Case

REQUESTS, MOST_CASES, TUNING_SHARE = 4, 100, 0.25
SAMPLING = {"temperature": 0.7, "seed": 1, "max_reply_tokens": 120}
ARMS = {
    "resampling": {"no_feedback": True, "ask_again": 0},
    "published": {"ask_again": 0},
}


def fraction(text: str) -> float:
    return int(sha256(text.encode()).hexdigest()[:8], 16) / 16**8


def episodes(results: Path, *, tuning: bool) -> list[tuple[Path, Case]]:
    """List one part's failures in a fixed, shuffled order. No task is in both parts."""
    failed = [
        (file, case)
        for file in results.glob("*.json*")
        for case in spanmend.load_cases(file)
        if case.outcome == "failed" and case.steps
        if (fraction(case.task) < TUNING_SHARE) == tuning
    ]
    return sorted(failed, key=lambda each: fraction(each[1].id))


def fix(file: Path, case: Case, out: Path, **settings) -> spanmend.Run:
    run = spanmend.open_run(out) if (out / "report.md").exists() else None
    if run and run.results()[case.id].ended != "error":
        return run
    shutil.rmtree(out, ignore_errors=True)
    chosen = {"filter": f"^{case.id}$", "at": len(case.steps)}
    return spanmend.fix(file, out=out, jobs=1, **chosen, **SAMPLING, **settings)


def main(results: str, model: str, base_url: str, folder: str, part: str = "held-out") -> None:
    endpoint, done = {"model": model, "base_url": base_url}, 0
    for file, case in episodes(Path(results), tuning=part == "tuning"):
        out = Path(folder, part, case.id)
        first = fix(file, case, out / "first", fix="generate", ask_again=0, **endpoint)
        if (ended := first.results()[case.id].ended) not in ("repaired", "not_repaired"):
            print(f"{case.id}: {ended}", flush=True)
            continue
        loop = {"fix": "loop", "fix_attempts": REQUESTS, "max_requests": REQUESTS}
        for arm, own in ARMS.items():
            run = fix(file, case, out / arm, state_from=first.path, **loop, **endpoint, **own)
            print(f"{case.id}, {arm}: {run.results()[case.id].ended}", flush=True)
        if (done := done + 1) == MOST_CASES:
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
