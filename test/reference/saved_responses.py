"""Writes test/fixtures/saved-responses: batches as a verl run saves them, scored by transformers."""

from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

FOLDER = Path("test/fixtures/classifiers/llama")
OUT = Path("test/fixtures/saved-responses")
PROMPT_WIDTH, RESPONSE_WIDTH = 96, 24
WORDS = "the sky is blue water air light red green sun small one two is a of and".split()

tokenizer = AutoTokenizer.from_pretrained(FOLDER)
model = AutoModelForSequenceClassification.from_pretrained(FOLDER, dtype=torch.float32).eval()
pad = tokenizer.pad_token_id
torch.manual_seed(0)


def ids_of(text):
    return tokenizer(text, add_special_tokens=False)["input_ids"]


def phrase():
    return " ".join(WORDS[i] for i in torch.randint(len(WORDS), (int(torch.randint(2, 6, ())),)))


@torch.no_grad()
def mean_score(prompt, response):
    """Over the response's tokens, which is not how transformers pools."""
    states = model.model(torch.tensor([prompt + response])).last_hidden_state[0, len(prompt) :]
    return model.score(states).mean().item()


def batch(step, whole_input):
    rows = {key: [] for key in ["prompts", "teacher_responses", "student_responses", "attention_mask"]}
    scores = {"teacher_scores": [], "student_scores": []}
    for index in range(10):
        messages = [{"role": "user", "content": f"Question {step}-{index}?"}]
        prompt = ids_of(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))
        teacher, student = ids_of(f"A {phrase()}"), ids_of(f"B {phrase()}")
        scores["teacher_scores"].append(mean_score(prompt, teacher))
        scores["student_scores"].append(mean_score(prompt, student))
        student.append(tokenizer.eos_token_id)
        left, right = PROMPT_WIDTH - len(prompt), RESPONSE_WIDTH - len(student)
        rows["prompts"].append([pad] * left + prompt + (student + [pad] * right if whole_input else []))
        rows["teacher_responses"].append(teacher + [pad] * (RESPONSE_WIDTH - len(teacher)))
        rows["student_responses"].append(student + [pad] * right)
        rows["attention_mask"].append([0] * left + [1] * (len(prompt) + len(student)) + [0] * right)
    print({key: sum(values) / 10 for key, values in scores.items()}, sum(t > s for t, s in zip(*scores.values())))
    return {key: torch.tensor(values) for key, values in {**rows, **scores}.items()}


OUT.mkdir(exist_ok=True)
torch.save(batch(300, whole_input=True), OUT / "step_300.pt")
torch.save(batch(301, whole_input=False), OUT / "step_301.pt")
