"""transformers' beam search with no length penalty. Usage: beams.py MODEL NEW_TOKENS WIDTHS PROMPT..."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, new_tokens, widths, *prompts = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
end = tokenizer.eos_token_id
inputs = tokenizer(prompts, padding=True, return_tensors="pt")


def search(width):
    options = dict(num_beams=width, length_penalty=0.0, do_sample=False, max_new_tokens=int(new_tokens), pad_token_id=end)
    written = model.generate(**inputs, **options)[:, inputs.input_ids.shape[1] :]
    return [[token for token in row if token != end] for row in written.tolist()]


print(json.dumps([search(int(width)) for width in widths.split(",")]))
