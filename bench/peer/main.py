"""Times one job from standard input in PyTorch at f32. Usage: peer.py batch|lean

batch: one padded batch, as TRL's RewardTrainer and a transformers pipeline run it.
lean:  what a careful user writes by hand: one pair at a time, or the prompt's key-value cache shared by the responses.
"""

import json
import resource
import sys
import time

import peft
import torch
import transformers

job = json.load(sys.stdin)
lean = sys.argv[1] == "lean"
torch.set_num_threads(job["threads"])
torch.manual_seed(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
model = transformers.AutoModelForSequenceClassification.from_pretrained(
    job["model"], num_labels=1, dtype=torch.float32, attn_implementation="sdpa"
)


def scores(rows):
    width = max(map(len, rows))
    ids = torch.tensor([row + [model.config.pad_token_id] * (width - len(row)) for row in rows])
    # Padding is on the right, so causal attention needs no mask, and SDPA is faster without one.
    return model(input_ids=ids, use_cache=False).logits[:, 0]


def train_pairs():
    pairs = [[group["prompt"] + response for response in group["responses"]] for group in job["prompts"]]
    for batch in [[pair] for pair in pairs] if lean else [pairs]:
        chosen, rejected = scores([row for pair in batch for row in pair]).view(-1, 2).T
        (torch.nn.functional.softplus(rejected - chosen).sum() / len(pairs)).backward()
    torch.nn.utils.clip_grad_norm_(trained, 1.0)
    optimiser.step()
    optimiser.zero_grad()


@torch.inference_mode()
def score_best_of():
    (group,) = job["prompts"]
    if not lean:
        return scores([group["prompt"] + response for response in group["responses"]])
    cache = model.model(input_ids=torch.tensor([group["prompt"]]), use_cache=True).past_key_values
    cache.batch_repeat_interleave(len(group["responses"]))
    return model(input_ids=torch.tensor(group["responses"]), past_key_values=cache).logits


if job["name"] == "train-pairs":
    lora = peft.LoraConfig(task_type="SEQ_CLS", r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(model, lora).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=1e-4, weight_decay=0, fused=True)

seconds = []
for _ in range(job["repeats"] + 1):
    started = time.perf_counter()
    train_pairs() if job["name"] == "train-pairs" else score_best_of()
    seconds.append(time.perf_counter() - started)

peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
using = f"torch {torch.__version__}, transformers {transformers.__version__}, peft {peft.__version__}"
print(json.dumps({"seconds": seconds[1:], "peak_mb": peak, "using": using}))
