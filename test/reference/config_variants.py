"""Writes expected/config-variants.json: what the fixtures' weights give under other configs, and Gemma 2's token losses."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

GLOBAL, LOCAL = "full_attention", "sliding_attention"
ABSENT = "absent"
LENGTH, LOGITS, TEMPERATURE = 40, 6, 0.7

VARIANTS = [
    ("llama", dict(rope_scaling=dict(type="linear", factor=2.0))),
    ("qwen2", dict(use_sliding_window=True, sliding_window=7, max_window_layers=1, layer_types=ABSENT)),
    ("qwen2", dict(use_sliding_window=False, sliding_window=7, max_window_layers=0, layer_types=ABSENT)),
    ("qwen3", dict(use_sliding_window=True, sliding_window=7, max_window_layers=0, layer_types=ABSENT)),
    ("qwen3", dict(use_sliding_window=True, sliding_window=7, layer_types=[LOCAL, GLOBAL])),
    ("mistral", dict(sliding_window=None)),
    ("mistral", dict(sliding_window=1)),
    ("mistral", dict(sliding_window=LENGTH - 1)),
    ("mistral", dict(layer_types=[GLOBAL, LOCAL])),
    ("mistral", dict(model_type="ministral", head_dim=8)),
    ("gemma2", dict(layer_types=ABSENT, rope_parameters=ABSENT, rope_theta=500.0, hidden_act="gelu", sliding_window_size=3)),
    ("gemma2", dict(attn_logit_softcapping=None, final_logit_softcapping=None)),
    ("gemma2", dict(attn_logit_softcapping=ABSENT, final_logit_softcapping=ABSENT, query_pre_attn_scalar=ABSENT)),
    ("gemma3", dict(sliding_window_pattern=ABSENT, rope_local_base_freq=ABSENT)),
    ("gemma3", dict(rope_scaling=None, rope_theta=ABSENT, attn_logit_softcapping=1.0, final_logit_softcapping=1.0)),
    (
        "gemma3",
        dict(
            layer_types=[GLOBAL, LOCAL],
            rope_scaling=ABSENT,
            rope_parameters={
                GLOBAL: dict(rope_type="linear", factor=3.0, rope_theta=900.0),
                LOCAL: dict(rope_type="default", rope_theta=70.0),
            },
        ),
    ),
]


def open_variant(family, changes):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(f"models/{family}", folder, dirs_exist_ok=True)
        path = Path(folder) / "config.json"
        config = json.loads(path.read_text()) | changes
        path.write_text(json.dumps({key: value for key, value in config.items() if value != ABSENT}))
        return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()


def ids_of(family):
    return torch.tensor([json.loads(Path(f"expected/{family}.json").read_text())["long_ids"][:LENGTH]])


def rounded(values):
    return [float(f"{value:.7g}") for value in values.flatten().tolist()]


def variant(family, changes):
    logits = open_variant(family, changes)(ids_of(family)).logits[0, -1, :LOGITS]
    return {"family": family, "changes": changes, "logits": rounded(logits)}


def token_losses():
    """The gradients are those of the sum. The table's is given for the first token's row."""
    model, ids = open_variant("gemma2", {}), ids_of("gemma2")
    log_probabilities = (model(ids).logits[0, :-1] / TEMPERATURE).log_softmax(-1).gather(1, ids[0, 1:, None])
    log_probabilities.sum().backward()
    return {
        "log_probabilities": rounded(log_probabilities),
        "norm_gradient": rounded(model.model.layers[0].input_layernorm.weight.grad),
        "table_gradient": rounded(model.model.embed_tokens.weight.grad[ids[0, 0]]),
    }


os.chdir(Path(__file__).resolve().parents[1] / "fixtures")
torch.set_num_threads(1)
variants = ",\n".join(f"    {json.dumps(variant(*one))}" for one in VARIANTS)
Path("expected/config-variants.json").write_text(
    f'{{\n  "variants": [\n{variants}\n  ],\n  "token_losses": {json.dumps(token_losses())}\n}}\n'
)
