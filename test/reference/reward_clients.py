"""Asks a reward server for scores as OpenRLHF and verl do. Usage: reward_clients.py URL FILE

FILE holds {"texts": rendered conversations, "bos": the BOS string or null}. The requests are those of
openrlhf/utils/agent.py and verl/experimental/reward_loop/reward_loop.py.
"""

import json
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

url, file = sys.argv[1:]
with open(file, encoding="utf-8") as source:
    given = json.load(source)
texts, bos = given["texts"], given["bos"]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(route, payload):
    request = urllib.request.Request(url + route, json.dumps(payload).encode(), {"Content-Type": "application/json"})
    with direct.open(request, timeout=180) as reply:
        # aiohttp, which both use, reads JSON only under this type.
        assert reply.headers.get_content_type() == "application/json"
        return json.load(reply)


def openrlhf(queries):
    reply = post("/get_reward", {"query": queries, "prompts": [q[:9] for q in queries], "labels": [""] * len(queries)})
    assert reply["scores"] == reply["extra_logs"]["dummy_scores"] == reply["rewards"]
    return reply["rewards"]


def verl(text, switch):
    sent = text.removeprefix(bos or "")
    return post("/classify", {"model": "/models/reward", "input": sent, switch: False})["data"][-1]["probs"][-1]


def status_of_oversized():
    try:
        openrlhf(["a" * 2**23])
    except urllib.error.HTTPError as error:
        return error.code


# Both trainers send one request for each response, all at once. Older OpenRLHF sends a batch.
with ThreadPoolExecutor(len(texts)) as pool:
    scores = {
        "openrlhf_batch": openrlhf(texts),
        "openrlhf": list(pool.map(lambda text: openrlhf([text])[0], texts)),
        "verl": list(pool.map(lambda text: verl(text, "use_activation"), texts)),
        "older_verl": list(pool.map(lambda text: verl(text, "activation"), texts)),
    }
print(json.dumps({"scores": scores, "oversized": status_of_oversized()}))
