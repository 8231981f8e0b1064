"""Grows latent chains and samples an answer from each. Usage: latent.py batch|serial

batch:  all the paths together, with the first prompt computed once.
serial: one path at a time. Each repeat times one path, and is multiplied by their number.
"""

import sys

import torch
from common import faster_dtype, job, report, timed
from transformers import AutoModelForCausalLM

paths = job["paths"] if sys.argv[1] == "batch" else 1
*agents, judger = [torch.tensor([ids]) for ids in job["prompts"]]
dtype = faster_dtype({paths: job["newTokens"] + len(agents) * job["steps"], paths * judger.shape[1]: len(agents) + 1})
model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=dtype)
radius = model.get_input_embeddings().weight.detach().norm(dim=1).mean()


@torch.inference_mode()
def grow(new_tokens):
    # The default cache, since the static one is slower on a CPU.
    first = model.model(input_ids=agents[0], use_cache=True)
    cache, hidden = first.past_key_values, first.last_hidden_state[:, -1:].repeat(paths, 1, 1)
    cache.batch_repeat_interleave(paths)
    for agent, prompt in enumerate(agents):
        if agent > 0:
            hidden = model.model(input_ids=prompt.repeat(paths, 1), past_key_values=cache).last_hidden_state[:, -1:]
        for _ in range(job["steps"]):
            vectors = radius * torch.nn.functional.normalize(hidden + 0.1 * torch.randn_like(hidden), dim=-1)
            hidden = model.model(inputs_embeds=vectors, past_key_values=cache).last_hidden_state
    # generate() skips as many ids as the cache holds.
    ids = torch.nn.functional.pad(judger, (cache.get_seq_length(), 0)).repeat(paths, 1)
    sampling = {"do_sample": True, "temperature": job["temperature"], "top_p": job["topP"], "top_k": 0}
    written = model.generate(ids, past_key_values=cache, max_new_tokens=new_tokens, **sampling)
    assert written.shape == (paths, ids.shape[1] + new_tokens)


with torch.inference_mode():
    model(input_ids=judger, logits_to_keep=1)
report([timed(lambda: grow(job["newTokens"])) * job["paths"] / paths for _ in range(job["repeats"])], dtype)
