"""A chat agent's explained runs become pairs that end at the first wrong message."""

import json
from importlib.util import find_spec

import pytest

from spanmend.errors import InputError
from spanmend.learning.benchmark import build_benchmark
from spanmend.learning.evaluation import evaluate_models
from spanmend.learning.files import DatasetFolder
from spanmend.learning.settings import DatasetSettings, EvaluateSettings, TrainSettings
from spanmend.learning.training import train_adapter
from spanmend.settings.flows import ExplainSettings, RepairSettings
from tests.environments.tau2_runs import ADDRESS, call, move_to, phone_case, tau2_case
from tests.helpers import cli, files_with, run, shell_case
from tests.learning.desk import (
    ASKED,
    SYSTEM,
    an_id,
    explained,
    hold,
    log,
    mail,
    search,
    user,
)
from tests.learning.failures import dataset_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("call_pairs")]
KEY = "ghp_" + "Zq7Lm2Xv9Rt4Bn8Kc3Wd6Hy1Js5Pf0Ga2UeT"
MAY_2, MAY_9 = "2030-05-02", "2030-05-09"
MAILING = {"asked": "Keep Emma, and mail me on May 2.", "mails": [[311, MAY_2]]}
BOTH = {"asked": "Keep both novels.", "holds": [[311, 21], [312, 14]]}
UNTOLD = {"asked": "Keep my usual book.", "holds": [[987, 21]]}
LOGS = {
    "passes": log(search(), hold(311, 21), "Done."),
    "wrong": log(search(), hold(311, 14), "It is kept for a fortnight."),
    "harmful": log(search(), hold(312, 14), hold(311, 21, 2), "Both are kept."),
    "agreed": log(search(), "Ivanhoe, then?", user("Yes."), hold(312, 21), "Done."),
    "misheard": log(search(), "Emma or Ivanhoe?", user("Emma."), hold(312, 21), "Done."),
    "secret": log(search(), hold(312, 21), "Done.", system=f"The desk's token is {KEY}"),
    "passes-mailing": log(search(), hold(311, 21, 7), mail(7, MAY_2), "Done.", **MAILING),
    "missing": log(search(), hold(311, 21), "You will get a mail.", **MAILING),
    "misdated": log(search(), hold(311, 21), mail(1, MAY_9), "Done.", **MAILING),
    "passes-both": log(search(), hold(311, 21), hold(312, 14, 2), "Done.", **BOTH),
    "parallel": log(search() + search(), hold(311, 14) + hold(312, 21, 2), "Done.", **BOTH),
}
GIVE_NO_PAIR = {
    "a value that the agent had not been told": [
        log(hold(987, 21), **UNTOLD),
        log(search(), hold(311, 21), **UNTOLD),
    ],
    "had not been told or shown by then": [LOGS["passes"], log(hold(999, 21), search())],
    "still name the wrong value": [LOGS["passes"], log(search(), hold(312, 21, note="Ivanhoe"))],
    "not shown to have settled": [
        log(search(), hold(311, 21), asked="Keep Ivanhoe."),
        log(search(), hold(312, 21), "Done.", user("Sorry, I meant Emma."), asked="Keep Ivanhoe."),
    ],
    "missing or harmful in a dialogue": [
        LOGS["passes"],
        log(search(), "It is out.", user("Never mind, then."), "Goodbye."),
    ],
    "words should take the place": [log(search(), hold(311, 21), hold(312, 14, 2), "Done.")],
    "what the agent did in place": [LOGS["passes"], log(search())],
    "take for granted a call that is missing": [
        LOGS["passes-both"],
        log(search(), hold(311, 21), mail(1, MAY_2), search(), "Done.", **BOTH),
    ],
}


@pytest.fixture(scope="module")
def desk_run(tmp_path_factory):
    return explained(tmp_path_factory.mktemp("desk"), LOGS)


@pytest.fixture(scope="module")
def dataset(desk_run, tmp_path_factory):
    return dataset_of(tmp_path_factory.mktemp("pairs"), desk_run, eval_share=0)


def pairs_in(dataset, split="train"):
    lines = dataset.file("call_pairs", split).read_text().splitlines()
    return {pair["case"]: pair for pair in map(json.loads, lines)}


def calls(messages):
    made = (each["function"] for message in messages for each in message.get("tool_calls", ()))
    return [(each["name"], *each["arguments"].values()) for each in made]


def test_a_wrong_call_is_rejected_and_nothing_follows_the_corrected_one(dataset):
    pair = pairs_in(dataset)["wrong"]
    system, asked, searched, found = pair["prompt"]
    assert [system, asked] == [{"role": "system", "content": SYSTEM}, user(ASKED)]
    assert (found["tool_call_id"], found["content"]) == (
        searched["tool_calls"][0]["id"],
        search()[0][2],
    )
    assert calls(pair["rejected"]) == [("hold", 311, 14)]
    assert calls(pair["chosen"]) == [("hold", 311, 21)]
    assert "fortnight" not in json.dumps(pair)
    tools = [each["function"] for each in json.loads(pair["tools"])]
    assert [each["name"] for each in tools] == ["search", "hold", "mail"]
    assert tools[1]["parameters"]["required"] == ["book_id", "days"]


def test_a_harmful_call_gives_way_to_the_next(dataset):
    pair = pairs_in(dataset)["harmful"]
    assert calls(pair["rejected"] + pair["chosen"]) == [("hold", 312, 14), ("hold", 311, 21)]


def test_a_missing_call_has_the_id_that_the_prompt_shows_and_not_the_donors(dataset):
    pair = pairs_in(dataset)["missing"]
    assert pair["rejected"] == [{"role": "assistant", "content": "You will get a mail."}]
    assert calls(pair["chosen"]) == [("mail", an_id(1), MAY_2)]
    assert an_id(1) in pair["prompt"][-1]["content"]


def test_a_missing_call_goes_before_the_call_that_shuts_it_out(tmp_path):
    task = {
        "asked": "Keep Emma. Mail me on May 2 and 9 May.",
        "mails": [[311, MAY_2], [311, MAY_9]],
    }
    logs = {
        "passes": log(search(), hold(311, 21), mail(1, MAY_2), mail(1, MAY_9), **task),
        "late": log(search(), hold(311, 21, 2), mail(2, MAY_9), "Done.", **task),
    }
    pair = pairs_in(dataset_of(tmp_path, explained(tmp_path, logs), eval_share=0))["late"]
    assert calls(pair["rejected"]) == [("mail", an_id(2), MAY_9)]
    assert calls(pair["chosen"]) == [("mail", an_id(2), MAY_2)]


def test_calls_of_one_message_stay_together_and_are_all_corrected(dataset):
    pair = pairs_in(dataset)["parallel"]
    assert [each["role"] for each in pair["prompt"][2:]] == ["assistant", "tool", "tool"]
    assert calls(pair["rejected"]) == [("hold", 311, 14), ("hold", 312, 21)]
    assert calls(pair["chosen"]) == [("hold", 311, 21), ("hold", 312, 14)]


def test_in_a_dialogue_the_chosen_call_is_the_one_that_was_agreed(dataset):
    pairs = pairs_in(dataset)
    assert calls(pairs["misheard"]["chosen"]) == [("hold", 311, 21)]
    assert dataset.description().call_pairs.left_out == {
        "it ended already_passing": 3,
        "its dialogue is not shown to have settled on the right value": 1,
    }
    assert "agreed" not in pairs


def test_a_secret_stays_out(dataset):
    assert "[secret:" in pairs_in(dataset)["secret"]["prompt"][0]["content"]
    assert files_with(dataset, KEY) == []


@pytest.mark.parametrize("reason", GIVE_NO_PAIR)
def test_a_run_that_would_teach_the_wrong_thing_is_left_out(reason, tmp_path):
    made = explained(tmp_path, dict(enumerate(GIVE_NO_PAIR[reason])))
    with pytest.raises(InputError, match=reason):
        dataset_of(tmp_path, made)


def test_a_call_is_not_rejected_if_a_later_one_may_as_well_be_the_harmful_one(tmp_path):
    twice = log(search(), hold(311, 21), search(), hold(311, 21, 2), mail(2, MAY_2), **MAILING)
    with pytest.raises(InputError, match="a later call is dropped"):
        dataset_of(tmp_path, explained(tmp_path, {"twice": twice}))


def test_runs_of_one_task_are_on_one_side_whatever_their_words(tmp_path):
    logs = {
        f"{name}-{n}": log(search(), hold(311, days), asked=f"{ASKED} ({n})", task_id="emma")
        for n, (name, days) in enumerate([("passes", 21), *[("fails", 14)] * 3])
    }
    dataset = dataset_of(tmp_path, explained(tmp_path, logs), eval_share=0.5)
    assert sorted(dataset.description().call_pairs.pairs.values()) == [0, 3]


def test_the_command_says_what_a_run_of_explain_gives(desk_run, tmp_path):
    made = cli("dataset", desk_run.path, "--eval-share", 1, "--out", tmp_path / "data")
    assert made.returncode == 0
    assert "No pair from 3 cases" in made.stdout and "--eval-share 0" in made.stdout
    files = {path.name for path in (tmp_path / "data").rglob("[!.]*")}
    assert files == {"dataset.json", "call_pairs", "eval.jsonl", "README.md"}
    given = {"dataset": str(tmp_path / "data"), "model": "none", "out": str(tmp_path / "out")}
    for work, kind in (train_adapter, TrainSettings), (evaluate_models, EvaluateSettings):
        with pytest.raises(InputError, match="holds no repairs"):
            work(kind(**given))
    shell = run(ExplainSettings, tmp_path, shell_case("touch f", "rm f", check="test -f f"))
    with pytest.raises(InputError, match="Give a run of repair"):
        dataset_of(tmp_path, shell)


def in_a_dialogue(case, *turns):
    """The simulated user's instructions hold a word that nobody says."""
    dialogue = [{"speaker": who, "text": text, "after": after} for who, text, after in turns]
    case["environment"]["task"]["user_scenario"]["instructions"] = "Be impatient."
    case["environment"]["dialogue"] = dialogue
    return case | {"task": "Be impatient."}


@pytest.mark.tau2
def test_no_file_of_a_tau2_dataset_has_the_simulators_instructions(tmp_path):
    case = in_a_dialogue(
        tau2_case("retail", [move_to("Salem")], [move_to("Bend")]),
        ("assistant", "Hello.", 0),
        ("user", f"I have moved to {ADDRESS['address1']}, Bend.", 0),
        ("assistant", "You now live in Salem.", 1),
        ("user", "###STOP###", 1),
    )
    repaired = run(RepairSettings, tmp_path, case)
    dataset = dataset_of(tmp_path, repaired, eval_share=0)
    pair = pairs_in(dataset)["case"]
    assert [each["role"] for each in pair["prompt"]] == ["system", "assistant", "user"]
    assert "<policy>" in pair["prompt"][0]["content"] and "modify_user_address" in pair["tools"]
    assert ("Salem" in calls(pair["rejected"])[0], "Bend" in calls(pair["chosen"])[0]) == (1, 1)
    assert files_with(dataset, "impatient", "You now live") == []
    assert "I have moved" in dataset.file("mrs", "train").read_text()
    out = tmp_path / "benchmark"
    build_benchmark(DatasetSettings(runs=[str(repaired.path)], out=str(out), for_judges=True))
    assert files_with(DatasetFolder(out), "impatient") == []


@pytest.mark.tau2
def test_the_agent_is_not_shown_the_simulated_users_own_calls(tmp_path):
    def refuel(gb):
        return call("refuel_data", customer_id="C1001", line_id="L1002", gb_amount=gb)

    steps = [call("check_status_bar", "user"), refuel(20.0)]
    case = in_a_dialogue(
        phone_case(steps, [refuel(10.0)], basis=["DB"]),
        ("user", "I am out of data.", 0),
        ("assistant", "What does your phone show?", 0),
        ("user", "Let me look.", 0),
        ("user", "Nothing. Add 10 GB.", 1),
    )
    dataset = dataset_of(tmp_path, run(ExplainSettings, tmp_path, case), eval_share=0)
    pair = pairs_in(dataset)["case"]
    said = [each["content"] for each in pair["prompt"][1:]]
    assert said == ["I am out of data.", "What does your phone show?", "Nothing. Add 10 GB."]
    assert '"name": "check_status_bar"' not in pair["tools"]


@pytest.mark.tau2
def test_an_agent_that_works_alone_has_the_ticket_and_stops_by_a_call(tmp_path):
    case = phone_case([call("check_status_bar")], [call("toggle_airplane_mode", "user")], solo=True)
    case["environment"]["task"]["ticket"] = "The phone has no service."
    case = in_a_dialogue(case, ("assistant", "###STOP###", 1))
    dataset = dataset_of(tmp_path, run(ExplainSettings, tmp_path, case), eval_share=0)
    pair = pairs_in(dataset)["case"]
    assert "The phone has no service." in pair["prompt"][0]["content"]
    assert calls(pair["rejected"] + pair["chosen"]) == [("done",), ("toggle_airplane_mode",)]
    assert '"name": "done"' in pair["tools"]


@pytest.fixture
def offline(monkeypatch, tmp_path):
    if not find_spec("trl"):
        pytest.skip("needs TRL: scripts/train.sh")
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # read on import
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    return {"cache_dir": str(tmp_path / "cache"), "split": "train"}


@pytest.mark.train
def test_the_card_keeps_arguments_that_all_have_one_shape(dataset, offline, tmp_path):
    """Left to guess, the loader takes a date for a timestamp."""
    from datasets import load_dataset

    (folder := tmp_path / "one").mkdir()
    (folder / "README.md").write_text((dataset.path / "call_pairs/README.md").read_text())
    (folder / "train.jsonl").write_text(json.dumps(pair := pairs_in(dataset)["misdated"]))
    assert [*load_dataset(str(folder), **offline)] == [pair]


@pytest.mark.train
def test_trl_loads_the_pairs_and_takes_a_step(dataset, offline, tmp_path):
    from datasets import load_dataset
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
    from trl import DPOConfig, DPOTrainer
    from trl.chat_template_utils import qwen2_5_chat_template

    file = dataset.file("call_pairs", "train")
    rows = load_dataset("json", data_files=str(file), **offline)
    assert [*rows] == [*pairs_in(dataset).values()]
    pieces = ByteLevelBPETokenizer()
    pieces.train([str(file)], 600, special_tokens=["<|im_end|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        eos_token="<|im_end|>",
        chat_template=qwen2_5_chat_template,
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    (start := LlamaForCausalLM(config)).save_pretrained(tmp_path / "tiny")
    arguments = DPOConfig(
        str(tmp_path / "out"),
        **{"max_steps": 1, "learning_rate": 0.01, "max_length": None, "save_strategy": "no"},
        **{"use_cpu": True, "bf16": False, "report_to": "none"},
    )
    trainer = DPOTrainer(
        str(tmp_path / "tiny"), args=arguments, train_dataset=rows, processing_class=tokenizer
    )
    (row,) = (each for each in trainer.train_dataset if each["case"] == "wrong")
    prompt, chosen = (tokenizer.decode(row[f"{part}_ids"]) for part in ("prompt", "chosen"))
    assert "Keep a book for the reader." in prompt and "Ivanhoe" in prompt
    assert '{"name": "search", "arguments": {"shelf": "novels"}}' in prompt
    assert '{"name": "hold", "arguments": {"book_id": 311, "days": 21}}' in chosen
    assert trainer.train().global_step == 1
    assert not trainer.model.lm_head.weight.equal(start.lm_head.weight)
