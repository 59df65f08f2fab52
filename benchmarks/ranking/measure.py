"""Score the order in which a model is asked about spans, against causes found with the reference.

    python measure.py EXPLAINED FOLDER [--before PROGRAM] [--part PART] -- INPUT [FLAG ...]

EXPLAINED is a run of `explain` on the input. `repair` is run on its explained failures with no
reference, and with a stand-in for a model that never gives a command, so that every span is asked
about. PROGRAM is another version's `spanmend`, to compare with. Finished runs in FOLDER are kept.
"""

import argparse
import json
import re
import subprocess
import sys
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import spanmend
from spanmend.reports.statistics import mcnemar, wilson

TUNING_SHARE = 1 / 3
FAILURES = """
SELECT id, coalesce(task_key, id) AS task, steps,
    (SELECT coalesce(list(step), []) FROM (
        SELECT step FROM broke WHERE case_id = id
        UNION SELECT unnest(steps) FROM causes WHERE case_id = id AND kind <> 'missing'
    )) AS blamed
FROM cases WHERE ended = 'explained'
"""
ASKED = "SELECT case_id, list([start, length] ORDER BY attempt) AS spans FROM trail GROUP BY ALL"


class Silent(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": "No."}}
        body = json.dumps({"choices": [{**choice, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_) -> None:
        pass


def part_of(task: str) -> str:
    share = int(sha256(task.encode()).hexdigest()[:8], 16) / 16**8
    return "tuning" if share < TUNING_SHARE else "held-out"


def spans_asked(program: str, ids: list[str], out: Path, given: list[str]) -> dict[str, list]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Silent) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        flags = {
            "--filter": f"^({'|'.join(map(re.escape, ids))})$",
            **{"--proposer": "model", "--pick": "never", "--fix-attempts": "1", "--out": str(out)},
            **{"--model": "silent", "--base-url": f"http://127.0.0.1:{server.server_port}/v1"},
        }
        words = [word for flag in flags.items() for word in flag]
        command = [program, "repair", *given, *words, "--no-prefect"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        server.shutdown()
    return {row["case_id"]: row["spans"] for row in spanmend.open_run(out).sql(ASKED)}


def hits(failure: dict, spans: list) -> dict[str, bool]:
    """Where no step is blamed, work is only missing, and the right span adds it at the end."""
    if not (blamed := failure["blamed"]):
        return {"work is missing: first span": spans[0] == [failure["steps"] + 1, 0]}
    holds = [any(start <= n < start + length for n in blamed) for start, length in spans]
    suspects = [start in blamed for start, length in spans if length == 1]
    return {
        "a step is blamed: first span": holds[0],
        "a step is blamed: any span of one step": any(suspects),
    }


def print_scores(failures: list[dict], asked: dict[str, dict[str, list]]) -> None:
    scored = [each for each in failures if all(each["id"] in spans for spans in asked.values())]
    print(f"{len(scored)} of {len(failures)} failures were searched")
    found = {name: [hits(e, spans[e["id"]]) for e in scored] for name, spans in asked.items()}
    for measure in sorted({name for each in found["now"] for name in each}):
        columns = {name: [e[measure] for e in rows if measure in e] for name, rows in found.items()}
        print(measure)
        for name, column in columns.items():
            low, high = wilson(sum(column), len(column))
            print(f"  {name}: {sum(column)} of {len(column)} ({low:.0%} to {high:.0%})")
        if "before" in columns:
            pairs = [*zip(columns["now"], columns["before"], strict=True)]
            only = pairs.count((True, False)), pairs.count((False, True))
            print(f"  only now {only[0]}, only before {only[1]}, p = {mcnemar(*only)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("explained")
    parser.add_argument("folder", type=Path)
    parser.add_argument("given", nargs="+")
    parser.add_argument("--before")
    parser.add_argument("--part", choices=["tuning", "held-out", "all"], default="held-out")
    arguments = parser.parse_args()
    rows = spanmend.open_run(arguments.explained).sql(FAILURES)
    failures = [each for each in rows if arguments.part in ("all", part_of(each["task"]))]
    programs = {"before": arguments.before, "now": str(Path(sys.executable).with_name("spanmend"))}
    ids, folder = [each["id"] for each in failures], arguments.folder / arguments.part
    asked = {
        name: spans_asked(program, ids, folder / name, arguments.given)
        for name, program in programs.items()
        if program
    }
    print_scores(failures, asked)


if __name__ == "__main__":
    main()
