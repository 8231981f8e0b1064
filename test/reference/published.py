"""What PyTorch computes on a published model. Usage: published.py BASE ROWS.jsonl OUT

Prints values, and writes OUT/adapter (by PEFT), OUT/classifier (by transformers) and OUT/expected.safetensors.
"""

import json
import sys
from pathlib import Path

import fixture_expected as expected
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

base, rows_file, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
torch.manual_seed(1)
tokenizer = AutoTokenizer.from_pretrained(base)
pad_id = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id

with torch.no_grad():
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    prompt = torch.tensor([expected.encode_prompt(tokenizer, expected.PROMPT)])
    tensors = {"logits": model(prompt).logits[0]}
    written = model.generate(prompt, do_sample=False, max_new_tokens=expected.NEW_TOKENS, pad_token_id=pad_id)
    greedy = [token for token in written[0, prompt.shape[1] :].tolist() if token != tokenizer.eos_token_id]

model = AutoModelForSequenceClassification.from_pretrained(base, num_labels=1, pad_token_id=pad_id, dtype=torch.float32)
torch.nn.init.normal_(model.score.weight, std=0.005)
model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=4, lora_alpha=8, target_modules="all-linear")).eval()
for name, weight in model.named_parameters():
    if "lora_B" in name:
        torch.nn.init.normal_(weight, std=0.005)
model.save_pretrained(out / "adapter")

rows = [json.loads(line) for line in rows_file.read_text(encoding="utf-8").splitlines()]
ids = [[expected.encode_example(tokenizer, row["prompt"], text) for text in row["responses"]] for row in rows]
pairs = expected.ranked_pairs(rows)
scores = expected.score_values(model, ids)
loss, gradients = expected.loss_and_gradients(model, ids, pairs)
tensors |= {name.replace(".modules_to_save", "").replace(".default", ""): value for name, value in gradients.items()}
save_file(tensors, out / "expected.safetensors")
curve = expected.loss_curve(model, ids, pairs, 5e-5)

model = model.merge_and_unload()
model.save_pretrained(out / "classifier")
tokenizer.save_pretrained(out / "classifier")

values = {
    "prompt": expected.PROMPT,
    "prompt_ids": prompt[0].tolist(),
    "greedy_ids": greedy,
    "greedy_text": tokenizer.decode(greedy),
    "ids": ids,
    "scores": scores,
    "loss": loss,
    "curve": curve,
    "classifier_scores": expected.score_values(model, ids),
}
print(json.dumps(values))
