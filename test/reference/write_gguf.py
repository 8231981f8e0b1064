"""Writes a Llama folder with SmolLM2's kind of tokenizer as an f32 GGUF file, for llama-server.

Usage: write_gguf.py FOLDER FILE
"""

import json
import sys
from pathlib import Path

import gguf
from safetensors.torch import load_file

folder, target = Path(sys.argv[1]), sys.argv[2]
config, tokenizer, tokenizer_config = (
    json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
)
heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

writer = gguf.GGUFWriter(target, "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
writer.add_rope_dimension_count(config["head_dim"])

special = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
tokens = {index: text for text, index in tokenizer["model"]["vocab"].items()} | special
ids = range(config["vocab_size"])
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list([tokens[index] for index in ids])
writer.add_token_types([gguf.TokenType.CONTROL if index in special else gguf.TokenType.NORMAL for index in ids])
writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(tokenizer_config["chat_template"])


def interleaved(weight, count):
    """transformers rotates the two halves of a head against each other, and llama.cpp rotates neighbours."""
    return weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
weights = load_file(folder / "model.safetensors")
for name, weight in weights.items():
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        weight = interleaved(weight, heads if "q_proj" in name else kv_heads)
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.float().numpy())

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
print(json.dumps({"tensors": len(weights)}))
