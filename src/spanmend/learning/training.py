"""`spanmend train`: a LoRA adapter, by peft and transformers' Trainer, with loss on the answer."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from shutil import rmtree
from typing import Any, NamedTuple, get_args

from pydantic import JsonValue, RootModel

from spanmend.errors import InputError
from spanmend.files import file_digest, read_model, write_model
from spanmend.learning.files import DatasetFolder, Example, read_lines, require_ours
from spanmend.learning.settings import Supervision, TrainSettings
from spanmend.records.adapter_card import CARD, Card, read_card
from spanmend.tuned.weights import LIBRARIES, Weights

_RECIPE = "training.json"
_Recipe = RootModel[dict[str, JsonValue]]


class _Tokens(NamedTuple):
    prompt: list[int]
    answer: list[int]


def train_adapter(settings: TrainSettings) -> Card:
    """Given its own folder again, it goes on from the last checkpoint."""
    dataset, out = DatasetFolder.existing(Path(settings.dataset)), Path(settings.out)
    if not (description := dataset.description()).sets:
        raise InputError(
            f"{dataset.path} holds no repairs; make one from runs of repair. "
            "Its call_pairs are for a preference trainer, such as TRL's DPOTrainer"
        )
    supervision = settings.set or max(description.sets, key=get_args(Supervision).index)
    if supervision not in description.sets:
        raise InputError(f"{dataset.path} has no set {supervision}")
    if not (examples := read_lines(file := dataset.file(supervision, "train"), Example)):
        raise InputError(f"{file} has no example: every task is held out")
    model = str(local.resolve()) if (local := Path(settings.model)).is_dir() else settings.model
    recipe = settings.model_dump(mode="json", exclude={"dataset", "out", "checkpoint_steps"})
    recipe |= {"model": model, "set": supervision, "examples": file_digest(file)}
    _require_same(out, recipe)
    if (out / CARD).exists():
        return read_card(out)
    weights = Weights.load(model)
    kept = _tokenised(weights, examples, min(settings.max_length, weights.context))
    trainer = _trainer(weights, kept, settings, out)
    write_model(out / _RECIPE, _Recipe(recipe))
    started, cpu_started = time.monotonic(), time.process_time()
    trainer.train(resume_from_checkpoint=_last_checkpoint(out, settings.max_steps or math.inf))
    losses = tuple(entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    if not all(map(math.isfinite, losses)):
        raise InputError("the loss is not finite; give a lower --learning-rate and another --out")
    trainer.model.save_pretrained(out, save_embedding_layers=False)
    card = Card(
        model=model,
        supervision=supervision,
        output_chars=description.output_chars,
        settings=recipe,
        examples=len(kept),
        too_long=len(examples) - len(kept),
        tokens=sum(len(each.prompt) + len(each.answer) for each in kept),
        answer_tokens=sum(len(each.answer) for each in kept),
        losses=losses,
        seconds=round(time.monotonic() - started, 1),
        cpu_seconds=round(time.process_time() - cpu_started, 1),
        device=str(trainer.args.device),
        versions={name: version(name) for name in LIBRARIES},
        tasks=tuple(sorted({task for each in examples for task in each.tasks})),
    )
    write_model(out / CARD, card)
    for checkpoint in out.glob("checkpoints/checkpoint-[0-9]*"):
        rmtree(checkpoint, ignore_errors=True)
    with suppress(OSError):
        (out / "checkpoints").rmdir()
    return card


def _require_same(out: Path, recipe: dict[str, JsonValue]) -> None:
    require_ours(out, _RECIPE, "training")
    earlier = read_model(out / _RECIPE, _Recipe).root if (out / _RECIPE).exists() else recipe
    # Until it has finished, it may be told to stop sooner or later.
    names = [name for name in recipe if name != "max_steps" or (out / CARD).exists()]
    if changed := [name for name in names if earlier.get(name) != recipe[name]]:
        raise InputError(f"{out} was trained with other {', '.join(changed)}; give another --out")


def _tokenised(weights: Weights, examples: Sequence[Example], longest: int) -> list[_Tokens]:
    """None is cut short: half a run or half an answer would teach the wrong thing."""
    tokens = (
        _Tokens(weights.prompt_tokens(turns[:-1]), weights.answer_tokens(turns[-1].content))
        for turns in (each.messages for each in examples)
    )
    if not (kept := [each for each in tokens if len(each.prompt) + len(each.answer) <= longest]):
        raise InputError(
            f"every example has more than {longest} tokens, the most that --max-length and the "
            "model allow. A dataset with a lower --output-chars has shorter ones"
        )
    return kept


def _trainer(weights: Weights, examples: list[_Tokens], settings: TrainSettings, out: Path) -> Any:
    import torch
    from transformers import Trainer, TrainingArguments, set_seed

    set_seed(settings.seed)

    def collate(batch: list[_Tokens]) -> dict[str, Any]:
        ((prompt, answer),) = batch
        inputs = {"input_ids": torch.tensor([prompt + answer[:-1]]), "use_cache": False}
        return inputs | weights.only_logits(len(answer)) | {"labels": torch.tensor([answer])}

    def loss(outputs: Any, labels: Any, num_items_in_batch: Any = None) -> Any:
        """Each example weighs the same, so that long answers do not drown the choice of span."""
        logits = outputs.logits[0, -labels.shape[1] :].float()
        return torch.nn.functional.cross_entropy(logits, labels[0]) / settings.batch_size

    on_gpu = weights.model.device.type == "cuda"
    arguments = TrainingArguments(
        output_dir=str(out / "checkpoints"),
        num_train_epochs=settings.epochs,
        # One example at a time needs no padding, and runs differ widely in length.
        per_device_train_batch_size=1,
        gradient_accumulation_steps=settings.batch_size,
        learning_rate=settings.learning_rate,
        warmup_steps=settings.epochs * len(examples) // settings.batch_size // 20,
        seed=settings.seed,
        save_steps=settings.checkpoint_steps,
        save_total_limit=2,
        logging_steps=1,
        logging_nan_inf_filter=False,
        report_to="none",
        remove_unused_columns=False,
        use_cpu=not on_gpu,
        **({"gradient_checkpointing": True} if on_gpu else {}),
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # or Trainer would batch examples across GPUs
    return Trainer(
        _adapted(weights.model, settings),
        arguments,
        data_collator=collate,
        train_dataset=examples,
        compute_loss_func=loss,
        callbacks=[_stopping_after(settings.max_steps)],
    )


def _adapted(model: Any, settings: TrainSettings) -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    total = model.config.get_text_config().num_hidden_layers
    lower = "|".join(map(str, range(total - settings.layers))) if settings.layers else ""
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        exclude_modules=rf"\D*\.({lower})\..*" if lower else None,
        fan_in_fan_out=any(isinstance(each, Conv1D) for each in model.modules()),
    )
    return get_peft_model(model, config)


def _stopping_after(steps: int) -> Any:
    from transformers import TrainerCallback

    class Stop(TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            control.should_training_stop |= state.global_step == steps

    return Stop()


def _last_checkpoint(out: Path, before: float) -> str | None:
    """Trainer writes the state last, so a checkpoint without a whole one was interrupted."""
    states = out.glob("checkpoints/checkpoint-*/trainer_state.json")
    whole = [state.parent for state in states if state.read_text().rstrip().endswith("\n}")]
    by_step = {int(folder.name.rpartition("-")[2]): str(folder) for folder in whole}
    return by_step.get(max((step for step in by_step if step < before), default=0))
