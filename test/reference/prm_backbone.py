"""A backbone PRM in PEFT, with each path as its own sequence. Usage: prm_backbone.py PRM REQUEST_FILE

The request has `loss` and `questions`. A question has each agent's chat in `chats`, and `groups` of nodes with a `chain`
and a `label`. Prints the logits, the loss and its gradients.
"""

import json
import sys

import torch
from peft import AutoPeftModelForSequenceClassification
from transformers import AutoTokenizer

with open(sys.argv[2]) as file:
    request = json.load(file)
model = AutoPeftModelForSequenceClassification.from_pretrained(
    sys.argv[1], num_labels=1, dtype=torch.float32, is_trainable=True
)
tokenizer = AutoTokenizer.from_pretrained(model.peft_config["default"].base_model_name_or_path)


def prompt(chat):
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False, tokenize=False)
    return model.get_input_embeddings()(torch.tensor(tokenizer(text, add_special_tokens=False).input_ids))


def logit(chats, chain):
    parts = [part for chat, node in zip(chats, chain) for part in (prompt(chat), torch.tensor(node))]
    return model(inputs_embeds=torch.cat(parts)[None]).logits[0, 0]


groups = [
    (
        torch.stack([logit(question["chats"], node["chain"]) for node in group]),
        torch.tensor([float(node["label"]) for node in group]),
    )
    for question in request["questions"]
    for group in question["groups"]
]
logits, labels = (torch.cat(column) for column in zip(*groups))
if request["loss"] == "bce":
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
else:
    loss = torch.stack([-(y * x.log_softmax(0)).sum() for x, y in groups]).mean()
loss.backward()

gradients = {}
for name, weight in model.named_parameters():
    if weight.grad is not None:
        name = name.removeprefix("base_model.model.").removeprefix("model.")
        name = name.replace(".modules_to_save.default", "").removesuffix(".default.weight")
        # The engine holds B transposed.
        gradients[name] = (weight.grad.T if name.endswith("lora_B") else weight.grad).flatten().tolist()
print(json.dumps({"logits": logits.tolist(), "loss": loss.item(), "gradients": gradients}))
