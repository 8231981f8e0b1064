"""Writes the models that the hub does not supply. Usage: make_models.py FOLDER LANGUAGE_MODEL

reward: the language model with a random score head.
qwen3:  random weights of Qwen3-0.6B's shape, and the same at 8 bits as model.gguf.
"""

import sys

import gguf
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

torch.manual_seed(1)
tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
for part in (tokenizer, AutoModelForSequenceClassification.from_pretrained(sys.argv[2], num_labels=1)):
    part.save_pretrained(f"{sys.argv[1]}/reward")

folder = f"{sys.argv[1]}/qwen3"
config = Qwen3Config(
    vocab_size=151_936,
    hidden_size=1024,
    intermediate_size=3072,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
    max_position_embeddings=40_960,
    rope_parameters={"rope_type": "default", "rope_theta": 1e6},
    tie_word_embeddings=True,
)
model = Qwen3ForCausalLM(config).to(torch.bfloat16)
model.save_pretrained(folder)
tokenizer.save_pretrained(folder)

writer = gguf.GGUFWriter(f"{folder}/model.gguf", "qwen3")
writer.add_block_count(config.num_hidden_layers)
writer.add_context_length(config.max_position_embeddings)
writer.add_embedding_length(config.hidden_size)
writer.add_feed_forward_length(config.intermediate_size)
writer.add_head_count(config.num_attention_heads)
writer.add_head_count_kv(config.num_key_value_heads)
writer.add_key_length(config.head_dim)
writer.add_value_length(config.head_dim)
writer.add_layer_norm_rms_eps(config.rms_norm_eps)
writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
writer.add_vocab_size(config.vocab_size)
writer.add_tokenizer_model("none")

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config.num_hidden_layers)
for name, weight in model.named_parameters():
    values = weight.detach().float().numpy()
    kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), gguf.quantize(values, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
