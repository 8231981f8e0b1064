"""A custom reward function for verl, which asks `rewardtree serve`. docs/guides/serve.md has the settings."""

import json
import os
import urllib.request


def compute_score(data_source, solution_str, ground_truth, extra_info, url="http://127.0.0.1:8000", **_):
    # verl passes no prompt, so each row must repeat it in extra_info, as a text or as messages.
    prompt = next((extra_info[key] for key in ("prompt", "question") if extra_info.get(key) is not None), None)
    if prompt is None:
        raise ValueError('Put the prompt of each row in its extra_info, under "prompt" or "question".')
    body = {"prompt": prompt, "responses": [solution_str], "tools": extra_info.get("tools"), "truncate": True}
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("REWARDTREE_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    # Lists that came through pandas are NumPy arrays.
    data = json.dumps(body, default=lambda array: array.tolist()).encode()
    with urllib.request.urlopen(urllib.request.Request(f"{url}/rank", data, headers), timeout=600) as reply:
        result = json.load(reply)
    return {"score": result["scores"][0], "truncated": result["truncated"][0]}
