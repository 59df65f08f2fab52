"""A causal model from Hugging Face, with or without an adapter. torch is imported on first use."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, Self

from spanmend.errors import InputError, require_extra
from spanmend.tuned.prompt import Messages

LIBRARIES = ("torch", "transformers", "peft")
_NAMES_OF_THE_CACHE = ("cache", "past_key_values")  # transformers 5 renamed it
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role }}:\n{{ m.content }}"
    "{{ eos_token if m.role == 'assistant' }}{{ '\\n' }}{% endfor %}"
    "{{ 'assistant:\\n' if add_generation_prompt }}"
)


def require_libraries() -> None:
    require_extra("train", "Training and tuned models need", *LIBRARIES)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool


@dataclass(frozen=True)
class Weights:
    model: Any
    tokenizer: Any

    @classmethod
    def load(cls, name: str, adapter: Path | None = None) -> Self:
        """No code that comes with a model is run. An adapter is merged, to generate faster."""
        require_libraries()
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        on_gpu = torch.cuda.is_available()
        dtype = torch.bfloat16 if on_gpu and torch.cuda.is_bf16_supported() else torch.float32
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, trust_remote_code=False
            )
            model = _merged(model, adapter) if adapter else model
        except Exception as error:  # the hub, safetensors and torch each have kinds of their own
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"{adapter or name}: the model cannot be loaded: {cause}") from None
        tokenizer.chat_template = tokenizer.chat_template or _PLAIN_TEMPLATE
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return cls(model.to("cuda" if on_gpu else "cpu"), tokenizer)

    @property
    def context(self) -> int:
        config = self.model.config.get_text_config()
        return int(getattr(config, "max_position_embeddings", None) or 2**31)

    def prompt_tokens(self, prompt: Messages) -> list[int]:
        turns = [turn.model_dump() for turn in prompt]
        text = self._render(turns)
        return self.tokens(text)

    def answer_tokens(self, answer: str) -> list[int]:
        """Apart from the prompt's, as they will be generated."""
        return [*self.tokens(answer), self.tokenizer.eos_token_id]

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def only_logits(self, count: int) -> dict[str, int]:
        """Arguments that spare the model the logits of all but the last tokens, if it can."""
        takes = "logits_to_keep" in signature(self.model.forward).parameters
        return {"logits_to_keep": count} if takes else {}

    def reply(
        self, prompts: Sequence[list[int]], max_tokens: int, samples: int = 0
    ) -> list[Completion]:
        """For each prompt the likeliest tokens, then so many seeded samples."""
        import torch

        given = self.model.generation_config.eos_token_id
        ends = {self.tokenizer.eos_token_id, *(given if isinstance(given, list) else [given])}
        most = min(max_tokens, self.context - max(map(len, prompts)))
        with torch.inference_mode():
            written = self._generate(prompts, most, 1 + samples, ends)
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        return [
            Completion(decode([token for token in each if token not in ends]), each[-1] not in ends)
            for each in written
        ]

    def _generate(
        self, prompts: Sequence[list[int]], most: int, copies: int, ends: set[int]
    ) -> list[list[int]]:
        """Unlike transformers' `generate`, it reads a prompt once for all its copies, and drops a
        row from the batch as it ends. On a CPU, every row that waits for the longest costs time."""
        import torch

        padded = self.tokenizer.pad({"input_ids": [*prompts]}, padding_side="left")
        ids, mask = (self._tensor(padded[name]) for name in ("input_ids", "attention_mask"))
        written: list[list[int]] = [[] for _ in range(len(prompts) * copies)]
        random, cache = torch.Generator().manual_seed(0), None
        going = {reply: reply // copies for reply in range(len(written))}  # to its row
        while going:
            logits, cache = self._next(ids, mask, cache)
            for reply, row in going.items():
                written[reply].append(_choose(logits[row], random if reply % copies else None))
            left = [r for r in going if written[r][-1] not in ends and len(written[r]) < most]
            if (rows := [going[reply] for reply in left]) and rows != [*range(len(ids))]:
                ids, mask = ids[rows], mask[rows]
                if cache is not None:
                    cache.reorder_cache(self._tensor(rows))
            if going := {reply: row for row, reply in enumerate(left)}:
                last = self._tensor([written[reply][-1:] for reply in left])
                ids, mask = torch.cat([ids, last], 1), torch.cat([mask, torch.ones_like(last)], 1)
        return written

    def _next(self, ids: Any, mask: Any, cache: Any) -> tuple[Any, Any]:
        """A model that gives no cache reads everything again."""
        first = 0 if cache is None else -1
        inputs = {"input_ids": ids[:, first:], "attention_mask": mask, **self.only_logits(1)}
        takes = signature(self.model.forward).parameters
        if "position_ids" in takes:
            inputs["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)[:, first:]
        name = next((each for each in _NAMES_OF_THE_CACHE if each in takes), None)
        outputs = self.model(**inputs, **({name: cache, "use_cache": True} if name else {}))
        return outputs.logits[:, -1].float().cpu(), outputs.get(name) if name else None

    def _tensor(self, numbers: Sequence[object]) -> Any:
        import torch

        return torch.tensor(numbers, device=self.model.device)

    def _render(self, turns: list[dict[str, str]]) -> str:
        from jinja2 import TemplateError

        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        try:
            return str(self.tokenizer.apply_chat_template(turns, **options))
        except TemplateError:  # some templates refuse a system message
            system, first, *rest = turns
            joined = {"role": "user", "content": f"{system['content']}\n\n{first['content']}"}
            return str(self.tokenizer.apply_chat_template([joined, *rest], **options))


def _choose(logits: Any, random: Any) -> int:
    return int(logits.softmax(0).multinomial(1, generator=random) if random else logits.argmax())


def _merged(model: Any, adapter: Path) -> Any:
    from peft import PeftModel

    return PeftModel.from_pretrained(model, str(adapter)).merge_and_unload()
