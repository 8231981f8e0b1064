"""Scores one row, as the model cards of reward models show. Usage: first_score.py MODEL DATA DTYPE THREADS"""

import json
import os
import sys

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

torch.set_num_threads(int(sys.argv[4]))
with open(sys.argv[2]) as file:
    row = json.load(file)
chat = [{"role": "user", "content": row["prompt"]}, {"role": "assistant", "content": row["response"]}]
inputs = AutoTokenizer.from_pretrained(sys.argv[1]).apply_chat_template(chat, return_tensors="pt")
model = AutoModelForSequenceClassification.from_pretrained(sys.argv[1], dtype=sys.argv[3])
with torch.inference_mode():
    print(model(**inputs).logits.item(), flush=True)
os._exit(0)  # Shutting Python down is no part of the wait for a score.
