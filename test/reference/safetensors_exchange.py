"""Reads our safetensors file, and writes every 16-bit float beside its f32 value. Usage: safetensors_exchange.py OURS THEIRS"""

import json
import sys

import torch
from safetensors import safe_open
from safetensors.torch import save_file

ours, theirs = sys.argv[1:]

bits = torch.arange(-(2**15), 2**15).to(torch.int16)
halves = {"f16": bits.view(torch.float16).clone(), "bf16": bits.view(torch.bfloat16).clone()}
save_file({**halves, **{f"{name}_widened": tensor.float() for name, tensor in halves.items()}}, theirs)

with safe_open(ours, "pt") as file:
    print(json.dumps({"metadata": file.metadata(), "tensors": {name: file.get_tensor(name).tolist() for name in file.keys()}}))
