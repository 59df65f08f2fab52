"""Compare the fix loop's arms on failed InterCode episodes, with the same requests for each.

    python measure.py RESULTS MODEL BASE_URL FOLDER [EPISODES [PART]]

The last step of each episode is replaced, since InterCode judges the last output. The first reply
is asked for once, and every arm goes on from it. Each case and arm is a run of its own under
FOLDER, and finished ones are kept.
"""

import shutil
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from hashlib import sha256
from itertools import combinations, islice
from pathlib import Path

import spanmend
from spanmend.cases.case import Case
from spanmend.reports.statistics import bootstrap, sign_flip

REQUESTS, TUNING_SHARE, EPISODES_AT_ONCE = 4, 0.25, 6
SAMPLING = {"temperature": 0.7, "seed": 1, "max_reply_tokens": 240, "request_timeout": 1800}
LOOP = {"fix": "loop", "fix_attempts": REQUESTS, "max_requests": REQUESTS}
PUBLISHED = {"ask_again": 0, "no_evidence": True}
COUNTS = """
SELECT
    (SELECT count(*) FROM cases WHERE ended = 'repaired') AS repaired,
    (SELECT count(*) FROM trail WHERE ended = 'repaired' AND attempt = 1) AS "at attempt 1",
    (SELECT count(*) FROM requests WHERE reply IS NOT NULL) AS requests,
    (SELECT count(*) FROM requests WHERE key LIKE '% again %') AS "asked again",
    (SELECT count(*) FROM trail WHERE ended <> 'unusable') AS executed
"""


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


def run_arms(file: Path, case: Case, out: Path, **endpoint) -> dict[str, dict] | None:
    """None means that the episode does not reach the loop, as when its replay diverges."""
    first = fix(file, case, out / "first", fix="generate", ask_again=0, **endpoint)
    if (ended := first.results()[case.id].ended) not in ("repaired", "not_repaired"):
        print(f"{case.id}: {ended}", flush=True)
        return None

    def loop(arm: str, earlier: spanmend.Run, **own) -> spanmend.Run:
        return fix(file, case, out / arm, state_from=earlier.path, **LOOP, **endpoint, **own)

    ours = loop("default", first)
    # Until a reply repeats or there is evidence, the published loop sends the very same requests.
    result = ours.results()[case.id]
    differs = ours.sql(COUNTS)[0]["asked again"] or (result.shown and result.shown.evidence)
    runs = {
        "default": ours,
        "published": loop("published", first if differs else ours, **PUBLISHED),
        "resampling": loop("resampling", first, no_feedback=True, **PUBLISHED),
    }
    counts = {arm: run.sql(COUNTS)[0] for arm, run in runs.items()}
    print(f"{case.id}: repaired by {[arm for arm in runs if counts[arm]['repaired']]}", flush=True)
    return counts


def estimate(values: list[tuple[str, int]]) -> tuple[str, list[int]]:
    """Give a mean with its interval, and each task's sum. Episodes of one task are resampled and
    tested together, since they are far from independent."""
    by_task = defaultdict(list)
    for task, value in values:
        by_task[task].append(value)
    interval = bootstrap(Counter((sum(each), len(each)) for each in by_task.values()))
    ends = f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    sums = [*map(sum, by_task.values())]
    return f"{sum(sums) / len(values):.1%}{ends}", sums


def print_summary(found: list[tuple[str, dict[str, dict]]]) -> None:
    print(f"{len(found)} episodes of {len({task for task, _ in found})} tasks")
    for arm, names in found[0][1].items():
        totals = (f"{name} {sum(counts[arm][name] for _, counts in found)}" for name in names)
        rate, _ = estimate([(task, counts[arm]["repaired"]) for task, counts in found])
        print(f"{arm}: {rate};", ", ".join(totals))
    for one, other in combinations(found[0][1], 2):
        gains = [(task, e[one]["repaired"] - e[other]["repaired"]) for task, e in found]
        (difference, sums), signs = estimate(gains), Counter(gain for _, gain in gains)
        p = sign_flip([*map(Fraction, sums)])
        print(f"{one} less {other}: {difference}; {signs[1]} to {signs[-1]}, p = {p}")


def main(results, model, base_url, folder, most="100", part="held-out") -> None:
    endpoint = {"model": model, "base_url": base_url}
    with ProcessPoolExecutor(EPISODES_AT_ONCE) as pool:
        queued = [
            (case.task, pool.submit(run_arms, file, case, Path(folder, part, case.id), **endpoint))
            for file, case in episodes(Path(results), tuning=part == "tuning")
        ]
        found = ((task, counts) for task, future in queued if (counts := future.result()))
        try:
            print_summary([*islice(found, int(most))])
        finally:
            pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
