"""The reranker in PyTorch. Prints the scores, losses and gradients that test/selector/reranker.test.ts expects.

python test/reference/reranker_model.py > test/fixtures/expected/reranker.json
"""

import json

import torch
from torch import nn
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)
FEATURES, TERMS, WIDTH = 21, 5, 4


def wave(count, phase):
    """Values that the test can compute too, so that they need not be stored."""
    return torch.sin(torch.arange(count) ** 2 * 0.37 + phase).float().double()


class Reranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(FEATURES, WIDTH)
        self.output = nn.Linear(WIDTH, TERMS, bias=False)
        self.linear = nn.Linear(FEATURES, TERMS)
        for name, parameter in self.named_parameters():
            parameter.data = 0.25 * wave(parameter.numel(), sum(name.encode())).reshape(parameter.shape)
        self.shift, self.scale = (0.25 * wave(FEATURES, sum(f"features.{n}".encode())) for n in ["shift", "scale"])

    def forward(self, size, picked):
        """The scores of a pool of `size`, after the picks so far."""
        features = 0.25 * wave(size * FEATURES, size).reshape(size, FEATURES)
        x = (features + self.shift) * self.scale
        w = self.linear(x) + self.output(F.gelu(self.hidden(x), approximate="tanh"))
        scores = 10 * features[:, 0] + w[:, 0]
        if not picked:
            return scores
        answers = torch.arange(size) % 3
        answer_vectors = torch.stack([wave(6, int(answer)) for answer in answers])
        joint = torch.stack([wave(6, 10 + k) for k in range(size)])
        same = (answers[:, None] == answers[picked]).any(1).double()
        nearest = [(vectors @ vectors[picked].T).max(1).values for vectors in [answer_vectors, joint]]
        return scores + (w[:, 1:] * torch.stack([torch.ones(size), same, *nearest], 1)).sum(1)


def cross_entropy(model, size, sequence, smoothing=0.0):
    total = 0
    for step, pick in enumerate(sequence):
        left = [k for k in range(size) if k not in sequence[:step]]
        scores = model(size, sequence[:step])[left]
        total = total + F.cross_entropy(scores, torch.tensor(left.index(pick)), label_smoothing=smoothing)
    return total


def marginal(model, rewards):
    known = ~rewards.isnan()
    return -(model(len(rewards), [])[known].softmax(0) @ rewards[known]).log()


def pair(model, rewards):
    size = len(rewards)
    first = int(model(size, []).argmax())
    agree = torch.arange(size) % 3 == first % 3
    expected = torch.where(agree, rewards[first], rewards[first] / 2 + rewards / 4 + 0.15)
    others = torch.arange(size) != first
    return -model(size, [first])[others].softmax(0) @ expected[others]


def rounded(values):
    return [float(f"{value:.7g}") for value in values.flatten().tolist()]


def outcome(loss):
    model.zero_grad()
    loss.backward()
    return {"loss": loss.item(), "gradients": {name: rounded(p.grad) for name, p in model.named_parameters()}}


model, old = Reranker(), Reranker()
old.linear.bias.data += 0.3 * wave(TERMS, 1)
some, none = torch.tensor([1, 0, 0.6, 1, 0, 0.6, 1]), torch.zeros(5)
sequences = [[0, 1], [3, 2], [5, 0], [1, 4]]
rewards = torch.tensor([2, 0, 1.6, 0])
z = (rewards - rewards.mean()) / rewards.std()
logs = lambda net: -torch.stack([cross_entropy(net, 7, sequence) for sequence in sequences])
ratio = (logs(model) - logs(old).detach()).exp()
grpo = -torch.min(ratio * z, ratio.clamp(0.8, 1.2) * z).mean() + 0.1 * (ratio - 1 - ratio.log()).mean()

# A ridge regression that is fitted anew without its first row.
x, y = wave(9 * 4, 1).reshape(9, 4), wave(9 * 3, 2).reshape(9, 3)
x, y = x - x.mean(0), y - y.mean(0)
ridge = lambda a, b: x[0] @ torch.linalg.solve(a.T @ a + torch.eye(4), a.T @ b)

expected = {
    "scores": [rounded(model(7, picked)) for picked in [[], [4], [4, 2]]],
    "agreement": outcome((marginal(model, some) + pair(model, some) + pair(model, none)) / 2),
    "likelihood": outcome(marginal(model, torch.tensor([0.2, torch.nan, 0.01, 0.5, torch.nan]))),
    "supervised": outcome((cross_entropy(model, 7, [4, 2, 0]) / 3 + cross_entropy(model, 5, [1, 4]) / 2) / 2),
    "rce": outcome((z / 2).softmax(0) @ torch.stack([cross_entropy(model, 7, s, 0.1) for s in sequences])),
    "grpo": outcome(grpo),
    "ridge": {"all": rounded(ridge(x, y)), "without": rounded(F.normalize(ridge(x[1:], y[1:]), dim=0))},
}
print(json.dumps(expected, separators=(",", ":")))
