"""One latent chain, as a plain loop. Usage: latent_loop.py MODEL REQUEST_JSON

The request has `chats` (each agent's, and last the judger's), `steps`, `new_tokens`, `realign` and `feedback`.
With soft feedback, `uniforms` may give each agent's and step's draws for the Gumbel noise.
"""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

torch.set_grad_enabled(False)
request = json.loads(sys.argv[2])
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
# Feedback magnifies rounding: in float32, PyTorch's own error on a random model is over half of the test's tolerance.
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float64)

embeddings = model.get_input_embeddings().weight[: len(tokenizer)]
output = model.get_output_embeddings().weight[: len(tokenizer)]
radius = embeddings.norm(dim=1).mean()
realignment = torch.eye(embeddings.shape[1], dtype=torch.float64)
if request["realign"]:
    realignment = torch.linalg.solve(output.T @ output + 1e-5 * realignment, output.T @ embeddings)

cache, inner = None, None


def read(vectors):
    global cache, inner
    result = model.base_model(inputs_embeds=vectors[None], past_key_values=cache, use_cache=True, output_hidden_states=True)
    cache = result.past_key_values
    inner = result.hidden_states[2 * model.config.num_hidden_layers // 3][0, -1]
    inner = inner / inner.square().mean().sqrt()
    return result.last_hidden_state[0, -1]


def read_ids(ids):
    return read(model.get_input_embeddings()(torch.tensor(ids)))


def read_chat(chat):
    if tokenizer.chat_template:
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False, tokenize=False)
    else:
        text = "".join(message["content"] + "\n" for message in chat)
    return read_ids(tokenizer(text, add_special_tokens=False).input_ids)


def soft_thought(hidden, uniforms):
    logits, ids = model.get_output_embeddings()(hidden)[: len(tokenizer)].topk(15)
    if uniforms:
        logits = logits - torch.log(-torch.log(torch.tensor(uniforms, dtype=torch.float64)))
    return torch.softmax(logits / 0.5, dim=0) @ embeddings[ids]


nodes = []
for agent, chat in enumerate(request["chats"][:-1]):
    hidden, latents = read_chat(chat), []
    for step in range(request["steps"]):
        if request["feedback"] == "soft":
            latents.append(soft_thought(hidden, "uniforms" in request and request["uniforms"][agent][step]))
        else:
            mapped = hidden @ realignment
            latents.append((mapped * radius / mapped.norm()))
        hidden = read(latents[-1][None])
    nodes.append({"latents": [vector.tolist() for vector in latents], "hidden": hidden.tolist()})

hidden, written = read_chat(request["chats"][-1]), []
judger_state, states, log_probabilities = inner, [], []
while len(written) < request["new_tokens"]:
    logits = model.get_output_embeddings()(hidden)
    token = logits.argmax().item()
    if token == tokenizer.eos_token_id:
        break
    written.append(token)
    log_probabilities.append(logits.log_softmax(dim=0)[token].item())
    hidden = read_ids([token])
    states.append(inner)

answer = {
    "judger_state": judger_state.tolist(),
    "state": torch.stack(states).mean(dim=0).tolist(),
    "mean_log_probability": sum(log_probabilities) / len(written),
    "tokens": len(written),
}
print(json.dumps({"nodes": nodes, **answer, "text": tokenizer.decode(written, skip_special_tokens=True)}))
