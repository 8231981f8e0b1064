"""Small random language models and adapters. Between them they use every option that rewardtree supports."""

import json

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

DECODER = dict(
    num_hidden_layers=2,
    hidden_size=32,
    intermediate_size=64,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=512,
    tie_word_embeddings=True,
)

# With heads of 16 and base 1000 the wavelengths are 6, 15, 35, 84, ...: two are kept (under 64 / 4), one is
# blended and the rest (over 64) are stretched.
LLAMA3_ROPE = dict(
    rope_type="llama3",
    rope_theta=1000.0,
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=64,
)


def rope(theta):
    return dict(rope_type="default", rope_theta=theta)


# Windows are far shorter than the inputs, and the caps so low that they bend most scores and logits.
GEMMA = DECODER | dict(num_attention_heads=2, num_key_value_heads=1, head_dim=24, query_pre_attn_scalar=10, rms_norm_eps=1e-3)
GEMMA2 = dict(sliding_window=12, attn_logit_softcapping=3.0, final_logit_softcapping=5.0, rope_parameters=rope(2e3))
GEMMA3 = dict(
    sliding_window=9,
    layer_types=["sliding_attention", "full_attention"],
    rope_parameters=dict(sliding_attention=rope(300.0), full_attention=dict(rope_type="linear", rope_theta=5e4, factor=8.0)),
)

# name: model type, stored precision, config. Each epsilon is large enough that using a default would show.
MODELS = {
    "gpt2": ("gpt2", torch.float32, dict(n_layer=2, n_embd=32, n_inner=64, n_head=4, n_positions=512, layer_norm_epsilon=1e-3)),
    "llama": ("llama", torch.bfloat16, DECODER | dict(rope_parameters=rope(1e5), rms_norm_eps=1e-3)),
    "llama3": (
        "llama",
        torch.float16,
        DECODER
        | dict(num_attention_heads=2, num_key_value_heads=1, tie_word_embeddings=False, rope_parameters=LLAMA3_ROPE),
    ),
    "qwen2": ("qwen2", torch.bfloat16, DECODER | dict(intermediate_size=96, rope_parameters=rope(1e6))),
    "qwen3": ("qwen3", torch.bfloat16, DECODER | dict(head_dim=16, rope_parameters=rope(5e3), rms_norm_eps=1e-2)),
    "gemma2": ("gemma2", torch.bfloat16, GEMMA | GEMMA2),
    "gemma3": ("gemma3_text", torch.bfloat16, GEMMA | GEMMA3),
    "mistral": ("mistral", torch.bfloat16, DECODER | dict(sliding_window=20, tie_word_embeddings=False)),
}


@torch.no_grad()
def randomise(model):
    """Freshly initialised weights are so small that a wrong mask or rotation would hide inside the tolerance."""
    is_gemma = model.config.model_type.startswith("gemma")
    for name, weight in model.named_parameters():
        if name.endswith(".bias"):
            weight.normal_(0, 0.2)
        elif is_gemma and name.endswith("model.norm.weight"):
            weight.normal_(-1, 1)  # With factors of one sign, a scaled and tied embedding would always predict itself.
        elif weight.ndim == 1:
            weight.normal_(0 if is_gemma else 1, 0.2)
        elif any(part in name for part in ("embed_tokens", "wte", "wpe", "lm_head")):
            weight.normal_(0, 0.3)
        else:
            weight.normal_(0, 0.2)


def edit_json(path, edit):
    value = json.loads(path.read_text())
    edit(value)
    path.write_text(json.dumps(value, indent=2, sort_keys=True) + "\n")


def to_transformers_4(config):
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    config["torch_dtype"] = config.pop("dtype")
    config["transformers_version"] = "4.45.0"


def gemma3_to_transformers_4(config):
    ropes = config["rope_parameters"]
    config["rope_parameters"] = ropes["full_attention"]
    to_transformers_4(config)
    config |= dict(rope_local_base_freq=ropes["sliding_attention"]["rope_theta"], transformers_version="4.50.0")
    config["sliding_window_pattern"] = config.pop("layer_types").index("full_attention") + 1
    config.pop("_sliding_window_pattern", None)


def make_config(name, vocab_size):
    model_type, _, options = MODELS[name]
    return AutoConfig.for_model(model_type, vocab_size=vocab_size, bos_token_id=None, eos_token_id=None, **options)


def write_language_model(name, folder, config):
    model = AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.to(MODELS[name][1]).save_pretrained(folder, max_shard_size="40KB" if name == "llama3" else "1GB")
    if name == "llama3":
        edit_json(folder / "config.json", to_transformers_4)
    if name == "gemma3":
        edit_json(folder / "config.json", gemma3_to_transformers_4)


def open_classifier(folder, pad_id):
    return AutoModelForSequenceClassification.from_pretrained(
        folder, num_labels=1, pad_token_id=pad_id, dtype=torch.float32, attn_implementation="eager"
    ).eval()


def write_adapter(base, pad_id, folder):
    model = open_classifier(base, pad_id)
    is_gpt2 = model.config.model_type == "gpt2"
    attention = ["q_proj", "k_proj", "v_proj", "o_proj"]
    targets = ["c_attn", "c_proj", "c_fc"] if is_gpt2 else [*attention, "gate_proj", "up_proj", "down_proj"]
    config = LoraConfig(task_type="SEQ_CLS", r=4, lora_alpha=8, target_modules=targets, fan_in_fan_out=is_gpt2)
    model = get_peft_model(model, config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.requires_grad:
                weight.normal_(0, 0.2 if "score" in name else 0.1)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    # PEFT writes a set, in an order that changes from run to run.
    edit_json(folder / "adapter_config.json", lambda saved: saved["target_modules"].sort())
