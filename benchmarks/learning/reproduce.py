"""Train SmolLM2-135M-Instruct on three kinds of supervision, and compare them and the base model.

Usage: reproduce.py [--write] [FOLDER]. Given its folder again, it resumes. With --write, the
committed tables are replaced. Another CPU rounds otherwise, so expect figures near them, not equal.
"""

import json
import shutil
import sys
from pathlib import Path

from spanmend.cli.teaching import run
from spanmend.flows.plain import study_plainly
from spanmend.learning.settings import LearningSettings
from spanmend.records.adapter_card import read_card
from spanmend.studies.settings import ControlledSettings

HERE = Path(__file__).parent
FAILURES = {"tools": (560, 176), "booking": (88, 32)}
"""For training, and held out."""
SHORT = {"failure_set": "basic", "seeds": [3], "min_steps": 6, "max_steps": 7}
RECIPE = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sets": ["mrs", "whole_suffix", "full_restart"],
    **{"epochs": 1, "max_steps": 96, "batch_size": 4, "learning_rate": 1e-3, "layers": 15},
    **{"checkpoint_steps": 20, "max_reply_tokens": 160, "replies_at_once": 52},
}


def study(folder, environment):
    """A finished one is left alone: sealing it again would make it another run."""
    if not ((out := folder / environment) / "record.cbor").exists():
        train, held_out = FAILURES[environment]
        counts = {"train_count": train, "eval_count": held_out}
        study_plainly(ControlledSettings(environment=environment, out=str(out), **counts, **SHORT))
    return str(out)


def write(out):
    shutil.copy(out / "evaluation/comparison.json", HERE)
    cards = (read_card(out / "adapters" / name) for name in RECIPE["sets"])
    lines = (
        json.dumps(card.model_dump(exclude={"tasks", "seconds", "cpu_seconds"})) + "\n"
        for card in cards
    )
    (HERE / "training.jsonl").write_text("".join(lines))


def main(arguments):
    folder = Path(next((each for each in arguments if each != "--write"), "runs/learning"))
    runs, out = [study(folder, environment) for environment in FAILURES], folder / "learning"
    status = run(LearningSettings, {"runs": runs, "out": str(out), "no_prefect": True, **RECIPE})
    if "--write" in arguments:
        write(out)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
