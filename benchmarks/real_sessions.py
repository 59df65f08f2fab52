"""Recover real Claude Code sessions of entireio/cli, and count those in which every edit applies.

    python benchmarks/real_sessions.py CLONE OUT [--seed 0] [--skip 0] [--sessions 40]

CLONE is a clone with all branches. Each session is replayed on a fresh checkout of the last commit
that names it, which has no reflog. A session that OUT already holds is not replayed again.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import spanmend
from spanmend.errors import SpanmendError
from spanmend.records.folder import RunFolder
from spanmend.records.trace import Replayed, read_trace
from spanmend.sessions.edits import edits_of

BRANCH = "entire/checkpoints/v1"
EDITS = re.compile(rb'"name": ?"(?:Edit|MultiEdit|Write)"')


def git(clone, *arguments):
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True).stdout


def sessions(clone):
    """Give each session's last commit and transcript, by its id."""
    paths = git(clone, "ls-tree", "-r", "--name-only", BRANCH).decode().split()
    trailers = "%at %H %(trailers:key=Entire-Checkpoint,valueonly,separator=%x20)"
    commits = git(clone, "log", "--all", "--grep=Entire-Checkpoint", f"--format={trailers}")
    found = {}
    for _, commit, *checkpoints in sorted(map(str.split, commits.decode().splitlines())):
        folders = tuple(f"{each[:2]}/{each[2:]}/" for each in checkpoints)
        for path in (e for e in paths if e.startswith(folders) and e.endswith("/full.jsonl")):
            about = json.loads(git(clone, "show", f"{BRANCH}:{path[:-10]}metadata.json"))
            found[about["session_id"][-36:]] = commit, path
    return found


def replay(clone, commit, transcript, folder):
    """Give None for a transcript that the clone lacks, or that has no edit of Claude Code's."""
    try:
        text = git(clone, "show", f"{BRANCH}:{transcript}")
    except subprocess.CalledProcessError:
        return None
    if not (b'"sessionId"' in text and EDITS.search(text)):
        return None
    shutil.rmtree(folder, ignore_errors=True)
    git(clone, "clone", "-q", "--shared", "--no-checkout", ".", project := folder / "cli")
    git(project, "checkout", "-q", commit)
    (log := folder / "session.jsonl").write_bytes(text)
    try:
        run = spanmend.replay(log, project=project, out=folder / "run", check_runs=1)
    except SpanmendError as error:
        return {"ended": "refused", "reason": str(error), "edits": None, "failed": []}
    (made,) = RunFolder(run.path).case_folders()
    case, result = made.case(), made.result()
    edits = {
        number: edits_of(step.action)[0].path.removeprefix(f"{project}/")
        for number, step in enumerate(case.steps, 1)
        if step.author == "agent" and edits_of(step.action)
    }
    seen = {e.step: e.seen for e in read_trace(made.trace_file) if isinstance(e, Replayed)}
    return {
        "ended": result.ended,
        "reason": result.reason,
        "edits": len(edits) if result.replay else None,
        "failed": [(n, edits[n], seen[n].output) for n in edits if n in seen and seen[n].exit_code],
        "added": sum(step.author != "agent" for step in case.steps[: max(edits, default=0)]),
        "notes": case.notes,
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("clone", type=Path)
    parser.add_argument("out", type=Path)
    for name, default in (("--seed", 0), ("--skip", 0), ("--sessions", 40)):
        parser.add_argument(name, type=int, default=default)
    given = parser.parse_args()
    found, rows = sessions(given.clone), []
    random.Random(given.seed).shuffle(ids := sorted(found))
    given.out.mkdir(exist_ok=True)
    for id in ids[given.skip :]:
        if not (kept := given.out / f"{id}.json").exists():
            kept.write_text(json.dumps(replay(given.clone, *found[id], given.out.resolve() / id)))
        if (row := json.loads(kept.read_text())) and row["edits"] != 0:
            rows.append(row)
            print(
                id, row["ended"], row["edits"], "edits,", len(row["failed"]), "failed", flush=True
            )
        if len(rows) == given.sessions:
            break
    whole = [row for row in rows if row["edits"] is not None and not row["failed"]]
    print(
        f"Of {len(found)} sessions, {len(rows)} were replayed. Every edit applies in {len(whole)},"
    )
    print(
        f"and in {sum(not row['added'] for row in whole)} of those with no step added before one."
    )
    failed, edits = sum(len(e["failed"]) for e in rows), sum(e["edits"] or 0 for e in rows)
    print(f"{failed} of {edits} edits failed. Endings: {dict(Counter(e['ended'] for e in rows))}")


if __name__ == "__main__":
    main()
