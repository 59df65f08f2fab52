"""A tiny random model, built here, is trained and evaluated by the real code."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from spanmend.errors import InputError
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.files import read_lines
from spanmend.learning.scores import Score
from spanmend.learning.settings import EvaluateSettings, TrainSettings
from spanmend.learning.training import train_adapter
from spanmend.reports.learning import compare
from spanmend.settings.flows import RepairSettings
from spanmend.tuned.weights import Completion, Weights
from tests.helpers import SPANMEND, cli, run
from tests.learning.failures import ANSWER, dataset_of, saved_it_uncleaned

pytestmark = [
    pytest.mark.train,
    pytest.mark.xdist_group("prefect"),
    pytest.mark.skipif(not find_spec("peft"), reason="needs the train extra: scripts/train.sh"),
]
RECIPE = {"epochs": 20, "batch_size": 2, "learning_rate": 0.01}


@pytest.fixture(scope="module", autouse=True)
def offline_on_one_thread():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="module")
def dataset(alike, tmp_path_factory):
    return dataset_of(tmp_path_factory.mktemp("data"), alike, eval_share=0.4)


@pytest.fixture(scope="module")
def tiny(dataset, tmp_path_factory):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed

    folder, pieces = tmp_path_factory.mktemp("tiny"), ByteLevelBPETokenizer()
    texts = [dataset.file("mrs", split).read_text() for split in ("train", "eval")]
    pieces.train_from_iterator(texts, 400, special_tokens=["<end>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<end>")
    set_seed(0)
    config = LlamaConfig(
        **{"vocab_size": len(tokenizer), "hidden_size": 64, "intermediate_size": 128},
        **{"num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.15},
        **{"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id},
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def training(dataset, tiny, out, **settings):
    settings = RECIPE | {"set": "mrs"} | settings
    return TrainSettings(dataset=str(dataset.path), model=tiny, out=str(out), **settings)


@pytest.fixture(scope="module")
def adapter(dataset, tiny, tmp_path_factory):
    train_adapter(training(dataset, tiny, out := tmp_path_factory.mktemp("adapters") / "mrs"))
    return out


def evaluation(dataset, out, **settings):
    settings = {"dataset": str(dataset.path), "out": str(out), "max_reply_tokens": 48, **settings}
    return evaluate_models(EvaluateSettings(**settings))


def test_the_loss_falls_and_the_adapter_recovers_tasks_it_never_saw(
    dataset, tiny, adapter, tmp_path
):
    card = train_adapter(training(dataset, tiny, adapter))
    assert card.losses[-1] < card.losses[0] / 10
    folder = evaluation(dataset, tmp_path, model=tiny, adapter=[str(adapter)])
    base, tuned = (read_lines(file, Score) for file in folder.scores_files())
    assert len(base) == len(tuned) == dataset.description().held_out > 1
    assert {each.outcome for each in base} == {"unparseable"}
    assert {(each.outcome, each.reply) for each in tuned} == {("recovered", ANSWER)}
    assert tuned[0].replacement[1].arguments["table"].startswith("table_")


def test_with_the_span_given_only_the_replacement_is_scored(dataset, tiny, adapter, tmp_path):
    evaluation(dataset, tmp_path, adapter=[str(adapter)])
    folder = evaluation(dataset, tmp_path, model=tiny, adapter=[str(adapter)], give_span=True)
    base, tuned = (
        read_lines(folder.scores_file(f"{name}-span-given"), Score) for name in ("base", "mrs")
    )
    assert all(each.reply.startswith(ANSWER.split("\n")[0]) for each in base)
    assert {(each.outcome, each.reply) for each in tuned} == {("recovered", ANSWER)}
    localised = (row for row in compare(folder)["rates"] if row["measure"] == "localised")
    assert {e["contender"] for e in localised if e["denominator"]} == {"mrs", "commonest span"}


def test_the_loss_is_that_of_the_answer_alone(dataset, tiny, tmp_path):
    import torch

    from spanmend.learning.files import Example

    examples, weights = read_lines(dataset.file("mrs", "train"), Example), Weights.load(tiny)
    losses = []
    for *prompt, answer in (each.messages for each in examples):
        asked, said = weights.prompt_tokens(prompt), weights.answer_tokens(answer.content)
        labels = torch.tensor([[-100] * len(asked) + said])
        losses.append(weights.model(torch.tensor([asked + said]), labels=labels).loss.item())
    card = train_adapter(training(dataset, tiny, tmp_path, epochs=1, batch_size=len(examples)))
    assert card.losses == pytest.approx([sum(losses) / len(losses)], rel=1e-3)


def test_an_interrupted_training_goes_on_to_the_same_adapter(dataset, tiny, tmp_path, monkeypatch):
    from safetensors.torch import load_file

    whole, broken = (
        training(dataset, tiny, tmp_path / name, epochs=3, checkpoint_steps=2, layers=1)
        for name in ("whole", "broken")
    )
    train_adapter(whole := whole.model_copy(update={"max_steps": 7}))
    only_logits, calls = Weights.only_logits, []

    def interrupting(self, count):
        calls.append(count)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return only_logits(self, count)

    monkeypatch.setattr(Weights, "only_logits", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train_adapter(broken)
    (tmp_path / "broken/checkpoints/checkpoint-99").mkdir()  # as a kill while saving leaves it
    with pytest.raises(InputError, match="trained with other seed"):
        train_adapter(broken.model_copy(update={"seed": 1}))
    card = train_adapter(broken.model_copy(update={"max_steps": 7}))
    assert len(card.losses) == 7
    assert len(calls) - 12 < 2 * card.examples - 1  # fewer than seven steps from the start take
    assert card.losses == pytest.approx(train_adapter(whole).losses, rel=1e-3)
    first, second = (load_file(Path(s.out, "adapter_model.safetensors")) for s in (whole, broken))
    assert all(
        ".layers.1." in name and first[name].allclose(second[name], atol=1e-5) for name in first
    )


def test_batched_replies_equal_those_of_transformers_one_by_one(tiny):
    import torch

    weights = Weights.load(tiny)
    prompts = [[5, 6, 7, 8, 9, 10], [200], [30, 31, 32]]

    def alone(prompt):
        written = weights.model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)
        return written[0, len(prompt) :].tolist()

    end = weights.model.generation_config.eos_token_id = alone(prompts[0])[3]
    expected = [weights.tokenizer.decode([t for t in alone(p) if t != end]) for p in prompts]
    replies = weights.reply(prompts, 12, samples=1)
    assert [reply.text for reply in replies[::2]] == expected
    assert {reply.cut_off for reply in replies[::2]} == {True, False}
    assert replies[1::2] != replies[::2]


def test_an_adapter_is_not_scored_on_tasks_that_it_was_trained_on(alike, adapter, tmp_path):
    with pytest.raises(InputError, match="was trained on the tasks of held-out cases"):
        evaluation(
            dataset_of(tmp_path, alike, eval_share=1), tmp_path / "e", adapter=[str(adapter)]
        )


def test_an_evaluation_resumes_and_is_not_mixed_with_another(dataset, adapter, tmp_path):
    (file,) = evaluation(dataset, tmp_path, adapter=[str(adapter)]).scores_files()
    first, *rest = file.read_text().splitlines()
    kept = first.replace('"reason":""', '"reason":"kept"')
    file.write_text(f"{kept}\n{rest[0][:50]}")
    evaluation(dataset, tmp_path, adapter=[str(adapter)])
    assert file.read_text().splitlines() == [kept, *rest]
    with pytest.raises(InputError, match="with other settings"):
        evaluation(dataset, tmp_path, adapter=[str(adapter)], max_reply_tokens=9)


def test_bad_models_and_lengths_are_named(dataset, tiny, adapter, tmp_path):
    with pytest.raises(InputError, match="the model cannot be loaded"):
        train_adapter(training(dataset, str(dataset.path), tmp_path / "a"))
    with pytest.raises(InputError, match="every example has more than 9 tokens"):
        train_adapter(training(dataset, tiny, tmp_path / "a", max_length=9))
    (shutil.copytree(adapter, tmp_path / "cut") / "adapter_model.safetensors").write_text("")
    with pytest.raises(InputError, match="cut: the model cannot be loaded"):
        evaluation(dataset, tmp_path / "e", adapter=[str(tmp_path / "cut")])


def test_an_adapter_proposes_and_its_repair_is_verified_without_torch(adapter, tmp_path):
    case = saved_it_uncleaned("users", "plot") | {"reference": []}
    repaired = run(RepairSettings, tmp_path, case, adapter=str(adapter))
    repair = repaired.case_folder("users-plot").result().repair
    assert (repair.proposer, repair.certificate) == ("adapter", "shortest_found")
    assert str(adapter) not in repaired.manifest_file.read_text()
    command = [
        sys.executable,
        "-X",
        "importtime",
        SPANMEND,
        "verify",
        repaired.path,
        "--re-execute",
    ]
    assert "torch" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    "sets, chosen", [("full_restart,mrs", "full_restart"), ("mrs,single_step", "mrs")]
)
def test_the_default_set_is_the_widest(alike, tiny, tmp_path, sets, chosen):
    dataset = dataset_of(tmp_path, alike, sets=sets)
    card = train_adapter(training(dataset, tiny, tmp_path / "a", set=None, max_steps=1))
    assert card.supervision == card.settings["set"] == chosen


@pytest.mark.parametrize("saved, repair", [("v3", (3, 1, ["clean", "save"])), ("v1", None)])
def test_a_restart_that_passes_is_cut_to_a_short_span(
    adapter, tmp_path, monkeypatch, saved, repair
):
    calls = "v1 = users()\nv2 = plot(table=v1)\nv3 = clean(table=v1)"
    reply = Completion(f"start 1, length 3\n{calls}\nv4 = save(table={saved})", cut_off=False)
    monkeypatch.setattr(Weights, "reply", lambda *_: [reply])
    case = saved_it_uncleaned("users", "plot") | {"reference": []}
    repaired = run(RepairSettings, tmp_path, case, adapter=str(adapter))
    found = repaired.case_folder("users-plot").result().repair
    assert (found and (found.start, found.length, [e.name for e in found.replacement])) == repair


def test_one_flow_goes_from_runs_to_the_table(alike, tiny, prefect_server, tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in RECIPE.items()]
    ran = cli(
        *("learn", alike.path, "--model", tiny, "--sets", "mrs", "--eval-share", 0.4, *flags),
        *("--max-reply-tokens", 48, "--out", tmp_path),
        env=prefect_server.env,
    )
    assert (ran.returncode, "McNemar" in ran.stdout) == (0, True), ran.stderr
    rates = json.loads((tmp_path / "evaluation/comparison.json").read_text())["rates"]
    assert [(row["contender"], row["share"]) for row in rates[:2]] == [("base", 0), ("mrs", 1)]
    names = {task["name"].split("-")[0] for task in prefect_server.listed("task_runs")}
    assert {"dataset", "train mrs", "evaluate"} <= names
