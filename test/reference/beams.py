"""transformers' beam search with no length penalty. Usage: beams.py MODEL NEW_TOKENS WIDTHS PROMPT..."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, new_tokens, widths, *prompts = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
end = tokenizer.eos_token_id


def search(prompt, width):
    inputs = tokenizer(prompt, return_tensors="pt")
    options = dict(num_beams=width, length_penalty=0.0, do_sample=False, max_new_tokens=int(new_tokens), pad_token_id=end)
    return [token for token in model.generate(**inputs, **options)[0, inputs.input_ids.shape[1] :].tolist() if token != end]


print(json.dumps([[search(prompt, int(width)) for prompt in prompts] for width in widths.split(",")]))
