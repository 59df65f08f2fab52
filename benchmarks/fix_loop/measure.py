"""The fix loop with feedback, against the same number of samples without it.

    python measure.py MODEL BASE_URL FOLDER

Each case and arm is a run of its own under FOLDER, and finished ones are kept.
"""

import shutil
import sys
from pathlib import Path

from spanmend.flows.plain import run_plainly
from spanmend.importers.inputs import read_inputs
from spanmend.records.folder import RunFolder
from spanmend.settings.flows import FixSettings
from spanmend.sql.database import open_database

CASES = Path(__file__).with_name("cases.yaml")
ARMS = {"feedback": False, "no-feedback": True}
COUNTS = """
SELECT
    count(*) FILTER (attempt = 1 AND flipped) > 0 AS "flips at 1",
    count(*) FILTER (flipped) > 0 AS "flips by 3",
    count(*) FILTER (attempt = 1 AND ended = 'repaired') AS "repairs at 1",
    count(*) FILTER (ended = 'repaired') AS "repairs by 3",
    count(*) AS attempts,
    count(*) FILTER (ended = 'unusable') AS unusable
FROM trail
"""


def run_case(model: str, base_url: str, out: Path, case_id: str, no_feedback: bool) -> RunFolder:
    run = RunFolder(out)
    if not (out / "report.md").exists() or run.case_folder(case_id).result().ended == "error":
        shutil.rmtree(out, ignore_errors=True)
        settings = FixSettings(
            inputs=[str(CASES)],
            filter=f"^{case_id}$",
            out=str(out),
            jobs=1,
            model=model,
            base_url=base_url,
            fix="loop",
            fix_attempts=3,
            no_feedback=no_feedback,
            temperature=0.7,
            seed=1,
            max_reply_tokens=160,
        )
        run_plainly(settings)
    return run


def main(model: str, base_url: str, folder: str) -> None:
    rows: dict[str, list[dict]] = {arm: [] for arm in ARMS}
    for _, case in read_inputs([CASES]):
        for arm, no_feedback in ARMS.items():
            run = run_case(model, base_url, Path(folder, arm, case.id), case.id, no_feedback)
            result = run.case_folder(case.id).result()
            print(f"{case.id}, {arm}: {result.finding}", flush=True)
            with open_database(run) as database:
                rows[arm].append({**database.rows(COUNTS)[0], "errors": result.ended == "error"})
    for arm, counts in rows.items():
        totals = (f"{name} {sum(row[name] or 0 for row in counts)}" for name in counts[0])
        print(f"{arm}, of {len(counts)} cases:", ", ".join(totals))


if __name__ == "__main__":
    main(*sys.argv[1:])
