"""What transformers and PEFT compute with an encoder, each text pair run alone.

Usage: encoder_expected.py ROWS.jsonl FOLDER... prints the ids and scores of each model or adapter.
With --gradients FILE before a folder, the gradients of its Bradley-Terry loss are written to that file.
"""

import json
import sys
from pathlib import Path

import torch
from peft import PeftConfig, PeftModel
from safetensors.torch import save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer


def open_model(folder):
    if not (Path(folder) / "adapter_config.json").exists():
        model, report = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values()), report
        return model.eval()
    name = PeftConfig.from_pretrained(folder).base_model_name_or_path
    base = AutoModelForSequenceClassification.from_pretrained(name, num_labels=1, ignore_mismatched_sizes=True)
    return PeftModel.from_pretrained(base, folder, is_trainable=True).eval()


def run(model, tokenizer, rows, with_gradients=False):
    """Gives the ids, the scores and the mean loss over the pairs, and the gradients by their names in a checkpoint."""
    ids, scores, losses = [], [], []
    with torch.set_grad_enabled(with_gradients):
        for row in rows:
            inputs = [tokenizer([row["prompt"]], [text], return_tensors="pt") for text in row["responses"]]
            logits = [model(**one).logits[0] for one in inputs]
            own = [one[0] if len(one) == 1 else one[1] - one[0] for one in logits]
            ranked = list(zip(own, row["scores"]))
            losses += [-torch.nn.functional.logsigmoid(a - b) for a, high in ranked for b, low in ranked if high > low]
            ids += [one["input_ids"][0].tolist() for one in inputs]
            scores += [score.item() for score in own]
        loss = torch.stack(losses).mean()
    if with_gradients:
        loss.backward()
    gradients = {
        name.replace(".modules_to_save", "").replace(".default", ""): weight.grad
        for name, weight in model.named_parameters()
        if weight.grad is not None
    }
    return {"ids": ids, "scores": scores, "loss": loss.item()}, gradients


def read_rows(file):
    return [json.loads(line) for line in Path(file).read_text(encoding="utf-8").splitlines()]


if __name__ == "__main__":
    rows, arguments, results = read_rows(sys.argv[1]), sys.argv[2:], []
    while arguments:
        file, arguments = (arguments[1], arguments[2:]) if arguments[0] == "--gradients" else (None, arguments)
        folder = arguments.pop(0)
        result, gradients = run(open_model(folder), AutoTokenizer.from_pretrained(folder), rows, file is not None)
        if file:
            save_file(gradients, file)
        results.append(result)
    print(json.dumps(results))
