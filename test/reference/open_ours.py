"""Scores rows with each of our folders, as a Python user would open it. Usage: open_ours.py ROWS.jsonl FOLDER..."""

import json
import sys
from pathlib import Path

import fixture_expected as expected
import torch
from peft import PeftConfig, PeftModel
from transformers import AutoModelForSequenceClassification, AutoTokenizer

# The default, sdpa, leaves out Gemma 2's cap on attention.
EAGER = dict(attn_implementation="eager")


def open_model(folder, tokenizer):
    if not (Path(folder) / "adapter_config.json").exists():
        model, report = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True, **EAGER)
        assert not any(report.values()), report
        return model
    base = AutoModelForSequenceClassification.from_pretrained(
        PeftConfig.from_pretrained(folder).base_model_name_or_path,
        num_labels=1,
        dtype=torch.float32,
        **EAGER,
    )
    base.config.get_text_config().pad_token_id = tokenizer.pad_token_id
    return PeftModel.from_pretrained(base, folder)


def scores(folder, rows):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = [[expected.encode_example(tokenizer, row["prompt"], text) for text in row["responses"]] for row in rows]
    return [score for row in expected.score_values(open_model(folder, tokenizer).eval(), ids) for score in row]


rows = [json.loads(line) for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()]
print(json.dumps([scores(folder, rows) for folder in sys.argv[2:]]))
