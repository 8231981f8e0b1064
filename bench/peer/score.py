"""Scores the responses to one prompt. Usage: score.py batch|shared

batch:  one batch of whole texts, as a pipeline runs it.
shared: the prompt once, and its key-value cache copied for each response, as a careful user writes by hand.
"""

import sys

import torch
from common import faster_dtype, job, report, timed
from transformers import AutoModelForSequenceClassification

(group,) = job["prompts"]
dtype = faster_dtype({512: 1})
model = AutoModelForSequenceClassification.from_pretrained(job["model"], num_labels=1, dtype=dtype)


@torch.inference_mode()
def score():
    ids, shared = torch.tensor(group["sequences"]), group["promptLength"]
    if sys.argv[1] == "batch":
        # Nothing is padded, and SDPA is faster without a mask.
        return model(input_ids=ids, use_cache=False).logits
    cache = model.model(input_ids=ids[:1, :shared], use_cache=True).past_key_values
    cache.batch_repeat_interleave(len(ids))
    return model(input_ids=ids[:, shared:], past_key_values=cache).logits


with torch.inference_mode():
    model(input_ids=torch.tensor(group["sequences"][:1]))
report([timed(score) for _ in range(job["repeats"])], dtype)
