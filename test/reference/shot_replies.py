"""Writes test/fixtures/expected/shot-replies.json: reply probabilities, with each prompt and reply run alone."""

import json
import os
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

SYSTEM = "Answer in a word or two."
USERS = [
    "Question: What is the sea? Short answer:",
    "Question: Is it cold? Short answer: no\nQuestion: What is the sea? Short answer:",
    "Question: Is it wet? Short answer: yes\nQuestion: What is the sea? Short answer:",
]
ANSWERS = ["water"] * 6 + ["wet"] * 2 + ["a"] * 2
REPLIES = list(dict.fromkeys(ANSWERS))


def sequences(tokenizer, user, reply, plain):
    """The prompt's ids, and the ids of the whole text up to the token that ends the reply."""
    if plain:
        prompt = f"{SYSTEM}\n\n{user}"
        return tokenizer(prompt).input_ids, tokenizer(f"{prompt} {reply}\n").input_ids
    chat = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": user}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False).input_ids
    whole = tokenizer.apply_chat_template([*chat, {"role": "assistant", "content": reply}]).input_ids
    return prompt, whole[: whole.index(tokenizer.eos_token_id, len(prompt)) + 1]


@torch.no_grad()
def values(name, user):
    family, encoding = name.split()
    folder = f"test/fixtures/models/{family}"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    logs = []
    for reply in REPLIES:
        prompt, whole = sequences(tokenizer, user, reply, encoding == "plain")
        assert whole[: len(prompt)] == prompt
        rows = model(torch.tensor([whole])).logits[0].log_softmax(-1)
        logs.append([rows[at - 1, whole[at]].item() for at in range(len(prompt), len(whole))])
    gt_prob = sum(min(ANSWERS.count(a) / 3, 1) * torch.tensor(row).double().sum().exp().item() for a, row in zip(REPLIES, logs))
    greedy = list(prompt)
    for _ in range(4):
        greedy.append(model(torch.tensor([greedy])).logits[0, -1].argmax().item())
        assert greedy[-1] not in (tokenizer.eos_token_id, whole[-1])
    text = tokenizer.decode(greedy[len(prompt) :], skip_special_tokens=True)
    return {"prompt_tokens": len(prompt), "log_probabilities": logs, "gt_prob": gt_prob, "greedy": text}


os.chdir(Path(__file__).resolve().parents[2])
torch.set_num_threads(1)
expected = {"system": SYSTEM, "users": USERS, "answers": ANSWERS, "replies": REPLIES}
expected |= {name: [values(name, user) for user in USERS] for name in ("gpt2 plain", "llama chat", "llama3 plain")}
lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items()]
Path("test/fixtures/expected/shot-replies.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
