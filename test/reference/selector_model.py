"""The example selector in PyTorch. Prints the scores, losses and gradients that test/shots/selector-parity.test.ts expects.

python test/reference/selector_model.py > test/fixtures/expected/selector.json
"""

import json
import math

import torch
from torch import nn
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)
WIDTH = 4


def wave(count, phase):
    """Values that the test can compute too, so that they need not be stored."""
    return torch.sin(torch.arange(count) ** 2 * 0.37 + phase).float().double()


def dropped(x, site, rate):
    """Inverted dropout with a fixed pattern: one value in five goes."""
    if rate is None:
        return x
    kept = (torch.arange(x.numel()) + len(site)) % 5 != 0
    return x * kept.reshape(x.shape) / (1 - rate)


class Selector(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.input = nn.Identity() if size == WIDTH else nn.Linear(size, WIDTH, bias=False)
        self.attention = nn.ModuleDict({part: nn.Linear(WIDTH, WIDTH) for part in ["query", "key", "value", "output"]})
        self.norm = nn.LayerNorm(WIDTH)
        self.pointer = nn.ModuleDict({part: nn.Linear(WIDTH, WIDTH, bias=False) for part in ["query", "key"]})
        for name, parameter in self.named_parameters():
            parameter.data = wave(parameter.numel(), sum(name.encode())).reshape(parameter.shape)

    def forward(self, query, pool, rate=None):
        u, v, a = self.input(query), self.input(pool), self.attention
        alpha = (a["key"](v) @ a["query"](u) / math.sqrt(WIDTH)).softmax(0)
        h = self.norm(u + a["output"](dropped(alpha, "attention", rate) @ a["value"](v)))
        asked = F.normalize(dropped(self.pointer["query"](h), "query", rate), dim=-1)
        return F.normalize(dropped(self.pointer["key"](v), "keys", rate), dim=-1) @ asked / 0.1


def cross_entropy(scores, pointer, smoothing=0.0):
    left, total = list(range(len(scores))), 0
    for pick in pointer:
        total = total + F.cross_entropy(scores[left], torch.tensor(left.index(pick)), label_smoothing=smoothing)
        left.remove(pick)
    return total


def rounded(values):
    return [float(f"{value:.7g}") for value in values.flatten().tolist()]


def outcome(model, loss):
    model.zero_grad()
    loss.backward()
    return {"loss": loss.item(), "gradients": {name: rounded(p.grad) for name, p in model.named_parameters()}}


def case(size):
    model = Selector(size)
    items = torch.stack([wave(size, index) for index in range(24)])
    scores = lambda query, pool, rate=None, net=model: net(items[query], items[pool], rate)

    # Pools of unequal sizes in one batch.
    rows = [(0, [3, 4, 5, 6, 7], [2, 0]), (0, [3, 4, 5, 6, 7], [4, 1]), (1, list(range(2, 21)), [17, 3])]
    supervised = sum(cross_entropy(scores(query, pool), pointer) / 2 for query, pool, pointer in rows) / len(rows)

    pool, pointers = [9, 2, 14, 5, 20, 11], [[0, 1], [3, 2], [5, 0], [1, 4]]
    rewards = torch.tensor([2, 0, 1.6, 0])
    z = (rewards - rewards.mean()) / rewards.std()

    def rce(rate):
        losses = torch.stack([cross_entropy(scores(0, pool, rate), pointer, 0.1) for pointer in pointers])
        return (z / 2).softmax(0) @ losses

    old = Selector(size)
    old.pointer["key"].weight.data += 0.03 * wave(WIDTH * WIDTH, 1).reshape(WIDTH, WIDTH)
    logs = lambda net: -torch.stack([cross_entropy(scores(0, pool, net=net), pointer) for pointer in pointers])
    ratio = (logs(model) - logs(old).detach()).exp()
    kl = (ratio - 1 - ratio.log()).mean()
    grpo = -torch.min(ratio * z, ratio.clamp(0.8, 1.2) * z).mean() + 0.1 * kl

    return {
        "scores": rounded(scores(0, pool)),
        "supervised": outcome(model, supervised),
        "rce": outcome(model, rce(None)),
        "dropout": outcome(model, rce(0.2)),
        "grpo": {**outcome(model, grpo), "kl": kl.item(), "ratios": rounded(ratio)},
    }


# Embeddings of the selector's own width, and two others: the products are ordered by how a pool's size compares.
print(json.dumps({size: case(size) for size in [4, 6, 18]}, separators=(",", ":")))
