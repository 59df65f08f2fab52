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
from spanmend.learning.settings import DatasetSettings, EvaluateSettings, TrainSettings
from spanmend.records.adapter_card import read_card
from spanmend.studies.settings import ControlledSettings

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FAILURES = {"failure_set": "basic", "seeds": [5], "min_steps": 6, "max_steps": 7}
RECIPE = {"batch_size": 4, "learning_rate": 1e-3, "layers": 15, "checkpoint_steps": 20}
ASKING = {"max_reply_tokens": 160, "replies_at_once": 50}
ADAPTERS = {
    "mrs": {"set": "mrs", "epochs": 1},
    "full_restart": {"set": "full_restart", "epochs": 1},
    # A restart's answer is about twice as long, so this one sees as many tokens of answers.
    "mrs_twice": {"set": "mrs", "epochs": 2},
    "whole_suffix": {"set": "whole_suffix", "epochs": 1},
}


def make_dataset(folder):
    """A finished study is left alone: sealing it again would make it another run."""
    study, dataset = folder / "study", folder / "dataset"
    if not (study / "record.cbor").exists():
        counts = {"train_count": 900, "eval_count": 200}
        study_plainly(ControlledSettings(out=str(study), **counts, **FAILURES))
    if not (dataset / "dataset.json").exists():
        sets = [*{each["set"]: None for each in ADAPTERS.values()}]
        run(DatasetSettings, {"runs": [str(study)], "out": str(dataset), "sets": sets})
    return str(dataset)


def write(folder):
    shutil.copy(folder / "evaluation/comparison.json", HERE)
    cards = (read_card(folder / "adapters" / name) for name in ADAPTERS)
    lines = (json.dumps(card.model_dump(exclude={"tasks", "seconds"})) + "\n" for card in cards)
    (HERE / "training.jsonl").write_text("".join(lines))


def main(arguments):
    folder = Path(next((each for each in arguments if each != "--write"), "runs/learning"))
    dataset = make_dataset(folder)
    asking = {"dataset": dataset, "out": str(folder / "evaluation"), **ASKING}
    for name, own in ADAPTERS.items():
        adapter = str(folder / "adapters" / name)
        run(TrainSettings, {"dataset": dataset, "out": adapter, "model": MODEL, **RECIPE, **own})
        for give_span in (False, True) if own["set"] == "mrs" else (False,):
            run(EvaluateSettings, {"adapter": [adapter], "give_span": give_span, **asking})
    status = run(EvaluateSettings, {"model": MODEL, **asking})
    if "--write" in arguments:
        write(folder)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
