"""Download a SmolLM2 model and write it as an 8-bit GGUF file for llama.cpp.

    python to_gguf.py HuggingFaceTB/SmolLM2-1.7B-Instruct model.gguf

Needs gguf, huggingface_hub, ml_dtypes and safetensors, which spanmend itself does not.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches numpy the bfloat16 that the weights are stored in
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

Q8 = gguf.GGMLQuantizationType.Q8_0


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
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    describe(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    with safe_open(folder / "model.safetensors", "numpy") as weights:
        for key in weights.keys():  # noqa: SIM118 - not a dict
            tensor = weights.get_tensor(key).astype(np.float32)
            if "q_proj" in key or "k_proj" in key:
                # llama.cpp rotates neighbouring pairs; these weights pair the halves of a head.
                halves = tensor.reshape(-1, 2, half_head, tensor.shape[1])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
            name = names.get_name(key, try_suffixes=[".weight"])
            if tensor.ndim == 1:
                writer.add_tensor(name, tensor)
            else:
                writer.add_tensor(name, gguf.quantize(tensor, Q8), raw_dtype=Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    downloaded = snapshot_download(sys.argv[1], allow_patterns=["*.json", "model.safetensors"])
    convert(Path(downloaded), Path(sys.argv[2]))
