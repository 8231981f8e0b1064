"""What PyTorch computes at f32, with every sequence run alone and dropout off."""

import math

import torch
from transformers import get_linear_schedule_with_warmup

PROMPT = "What is the sea?"
NEW_TOKENS = 24
LONG_LENGTH = 200
STEPS = 20


def encode_prompt(tokenizer, prompt):
    if not tokenizer.chat_template:
        return tokenizer(prompt).input_ids
    messages = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False).input_ids


def encode_example(tokenizer, prompt, response):
    if not tokenizer.chat_template:
        separator = "" if prompt[-1:].isspace() or response[:1].isspace() else "\n"
        return tokenizer(prompt + separator + response + tokenizer.eos_token).input_ids
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": response}]
    return tokenizer.apply_chat_template(messages).input_ids


@torch.no_grad()
def generation(model, tokenizer):
    """Returns values, tensors, and whether the greedy text makes a sound test."""

    def logits(ids):
        return model(torch.tensor([ids])).logits[0]

    prompt_ids = encode_prompt(tokenizer, PROMPT)
    new_ids, leads = [], []
    for _ in range(NEW_TOKENS):
        best = logits(prompt_ids + new_ids)[-1].topk(2)
        new_ids.append(best.indices[0].item())
        leads.append((best.values[0] - best.values[1]).item())
    long_ids = torch.randint(len(tokenizer), (LONG_LENGTH,)).tolist()
    values = {
        "prompt": PROMPT,
        "prompt_ids": prompt_ids,
        "greedy_ids": new_ids,
        "greedy_text": tokenizer.decode(new_ids, skip_special_tokens=True),
        "long_ids": long_ids,
    }
    tensors = {"logits": logits(prompt_ids), "long_logits": logits(long_ids)[-1].clone()}
    # No near tie that rounding could flip, no early stop, and no short loop.
    is_sound = min(leads) > 0.01 and not set(new_ids) & set(tokenizer.added_tokens_decoder) and len(set(new_ids)) >= 14
    return values, tensors, is_sound


def ranked_pairs(rows):
    """[row, better response, worse response] for every two responses with unequal scores."""
    return [
        [index, better, worse]
        for index, row in enumerate(rows)
        for better, high in enumerate(row["scores"])
        for worse, low in enumerate(row["scores"])
        if high > low
    ]


def scores(model, ids):
    return [[model(input_ids=torch.tensor([sequence])).logits[0, 0] for sequence in row] for row in ids]


@torch.no_grad()
def score_values(model, ids):
    return [[score.item() for score in row] for row in scores(model, ids)]


def bradley_terry(model, ids, pairs):
    r = scores(model, ids)
    gaps = torch.stack([r[row][better] - r[row][worse] for row, better, worse in pairs])
    return -torch.nn.functional.logsigmoid(gaps).mean()


def loss_and_gradients(model, ids, pairs):
    model.zero_grad()
    loss = bradley_terry(model, ids, pairs)
    loss.backward()
    return loss.item(), {name: weight.grad.clone() for name, weight in model.named_parameters() if weight.requires_grad}


def loss_curve(model, ids, pairs, rate):
    """Each loss and norm is taken before its step. The schedule starts at rate 0, so the first two are equal."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=rate, betas=(0.9, 0.999), eps=1e-8, weight_decay=0)
    schedule = get_linear_schedule_with_warmup(optimiser, math.ceil(0.03 * STEPS), STEPS)
    curve = {"learning_rate": rate, "losses": [], "gradient_norms": [], "rates": []}
    for _ in range(STEPS):
        curve["losses"].append(loss_and_gradients(model, ids, pairs)[0])
        curve["gradient_norms"].append(torch.nn.utils.clip_grad_norm_(weights, 1.0).item())
        curve["rates"].append(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
    return curve
