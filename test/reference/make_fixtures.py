"""Writes the models, adapters, classifiers and expected values under test/fixtures. See the README there.

Usage: make_fixtures.py [NAME...]
"""

import copy
import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import fixture_expected as expected
import fixture_models as models
import fixture_tokenizers as tokenizers
import torch
import transformers
from peft import PeftModel
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

# Relative, because an adapter records the path of its base.
FIXTURES = Path("test/fixtures")


def write_json(path, values):
    """One key a line, so that long lists of ids stay compact and a diff stays readable."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_base(name, folder):
    """Tries seeds in order until the greedy text makes a sound test."""
    config = models.make_config(name, tokenizers.VOCABULARY_SIZE)
    config.save_pretrained(folder)
    tokenizers.WRITERS[name](folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert len(tokenizer) == config.vocab_size
    config.bos_token_id, config.eos_token_id = tokenizer.bos_token_id, tokenizer.eos_token_id
    if name in ("llama", "gemma2", "gemma3"):
        config.pad_token_id = tokenizer.pad_token_id
    for seed in itertools.count(1000 * list(models.MODELS).index(name)):
        torch.manual_seed(seed)
        models.write_language_model(name, folder, copy.deepcopy(config))
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        values, tensors, is_sound = expected.generation(model.eval(), tokenizer)
        if is_sound:
            return tokenizer, values, tensors


def write_classifier(name, model, tokenizer, ids):
    folder = FIXTURES / "classifiers" / name
    copy.deepcopy(model).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    saved = models.open_classifier(folder, model.config.pad_token_id)
    write_json(FIXTURES / "expected" / f"{name}-classifier.json", {"ids": ids, "scores": expected.score_values(saved, ids)})


def write_family(name, rows):
    base, adapter = FIXTURES / "models" / name, FIXTURES / "adapters" / name
    tokenizer, values, tensors = write_base(name, base)
    pad_id = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    models.write_adapter(base, pad_id, adapter)
    ids = [[expected.encode_example(tokenizer, row["prompt"], text) for text in row["responses"]] for row in rows]
    assert 150 < max(len(sequence) for row in ids for sequence in row) < 512
    pairs = expected.ranked_pairs(rows)

    def adapted():
        return PeftModel.from_pretrained(models.open_classifier(base, pad_id), adapter, is_trainable=True).eval()

    def merged():
        return adapted().merge_and_unload().requires_grad_(True)

    def head_only():
        model = merged().requires_grad_(False)
        model.score.requires_grad_(True)
        return model

    loss, gradients = expected.loss_and_gradients(adapted(), ids, pairs)
    for key, gradient in gradients.items():
        tensors[key.replace(".modules_to_save", "").replace(".default", "")] = gradient
    merged_loss, gradients = expected.loss_and_gradients(merged(), ids, pairs)
    tensors |= {key: gradient for key, gradient in gradients.items() if ".1." not in key}

    values |= {
        "pad_id": pad_id,
        "ids": ids,
        "scores": expected.score_values(adapted(), ids),
        "pairs": pairs,
        "loss": loss,
        "merged_loss": merged_loss,
        "lora_curve": expected.loss_curve(adapted(), ids, pairs, 1e-3),
        "full_curve": expected.loss_curve(merged(), ids, pairs, 1e-4),
        "head_curve": expected.loss_curve(head_only(), ids, pairs, 1e-3),
    }
    write_json(FIXTURES / "expected" / f"{name}.json", values)
    save_file(tensors, FIXTURES / "expected" / f"{name}.safetensors")
    if name == "llama":
        write_classifier(name, merged(), tokenizer, ids)


def main():
    os.chdir(Path(__file__).resolve().parents[2])
    torch.set_num_threads(1)  # Sums in one order on any machine.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    rows = [json.loads(line) for line in (FIXTURES / "ranked.jsonl").read_text().splitlines()]
    (FIXTURES / "expected").mkdir(exist_ok=True)
    for name in sys.argv[1:] or models.MODELS:
        for kind in ("models", "adapters", "classifiers"):
            shutil.rmtree(FIXTURES / kind / name, ignore_errors=True)
        write_family(name, rows)


if __name__ == "__main__":
    main()
