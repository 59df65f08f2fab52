"""Download a SmolLM3 model, and write it as a GGUF file for llama.cpp.

    python to_gguf.py HuggingFaceTB/SmolLM3-3B model.gguf

Needs gguf, huggingface_hub, ml_dtypes and safetensors, which spanmend itself does not.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches numpy the bfloat16 that the weights are stored in
from huggingface_hub import snapshot_download
from safetensors import safe_open

ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3


def describe(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    words = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    added = sorted(tokenizer["added_tokens"], key=lambda token: token["id"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(words + [token["content"] for token in added])
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * len(words)
        + [gguf.TokenType.CONTROL if t["special"] else gguf.TokenType.USER_DEFINED for t in added]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    describe(writer, folder, config)
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for shard in sorted(folder.glob("*.safetensors")):
        with safe_open(shard, "numpy") as weights:
            for key in weights.keys():  # noqa: SIM118 - not a dict
                tensor = weights.get_tensor(key)
                if "q_proj" in key or "k_proj" in key:
                    # llama.cpp rotates neighbouring pairs; these weights pair the halves of a head.
                    halves = tensor.reshape(-1, 2, half_head, tensor.shape[1])
                    tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
                name = names.get_name(key, try_suffixes=[".weight"])
                writer.add_tensor(name, tensor.astype("f4" if tensor.ndim == 1 else "f2"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    wanted = ["*.json", "*.jinja", "model*.safetensors"]
    convert(Path(snapshot_download(sys.argv[1], allow_patterns=wanted)), Path(sys.argv[2]))
