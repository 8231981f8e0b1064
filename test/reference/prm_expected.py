"""Writes test/fixtures/expected/prm.safetensors: a random PRM, two labelled trees, and what PyTorch makes of them."""

import json

import torch
from prm_model import Prm
from safetensors.torch import save_file
from torch.nn import functional as F

SHAPE = {"width": 8, "layers": 2, "heads": 2, "feed_forward": 12}
HIDDEN_SIZE = 5
# Per tree, its steps per node and each node's [parent, label]. Together they fill several blocks of attention.
TREES = [
    (4, [[None, 0.625], [None, 0.25], [0, 0.75], [0, 0.5], [1, 0.25], [1, None], [2, 1], [2, 0.5], [3, 0], [3, 1], [4, 0.25]]),
    (3, [[None, 0.5], [0, 0.5], [0, 0.5], [1, 0], [1, 1], [2, 1], [2, 0]]),
]


def losses(groups):
    """Groups of (logits, labels), one for each tree and level."""
    x, y = (torch.cat(part) for part in zip(*groups))
    mixed = [(logits, labels) for logits, labels in groups if labels.min() < labels.max()]
    right, wrong = 0.5 / y.mean(), 0.5 / (1 - y.mean())
    weight = right * y + wrong * (1 - y)
    pairwise = lambda x, y: -F.logsigmoid(x[:, None] - x[None])[y[:, None] > y[None]].mean()
    return {
        "bce": F.binary_cross_entropy_with_logits(x, y),
        "mse": F.mse_loss(x.sigmoid(), y),
        "pairwise": torch.stack([pairwise(*group) for group in mixed]).mean(),
        "listwise": torch.stack([F.cross_entropy(*group) for group in mixed]).mean(),
        "balanced bce": wrong * F.binary_cross_entropy_with_logits(x, y, pos_weight=right / wrong),
        "balanced mse": (weight * (x.sigmoid() - right * y / weight) ** 2).mean(),
    }


def levels_of(nodes, latents):
    chains = []
    for (parent, _), own in zip(nodes, latents):
        chains.append(([] if parent is None else chains[parent]) + [own])
    labelled = [(chain, label) for chain, (_, label) in zip(chains, nodes) if label is not None]
    return [[example for example in labelled if len(example[0]) == depth] for depth in (1, 2, 3)]


def main():
    torch.manual_seed(0)
    model = Prm(HIDDEN_SIZE, 4, **SHAPE)
    for tensor in model.state_dict().values():
        tensor.copy_(0.5 * torch.randn_like(tensor))
    model.input_std.abs_().add_(0.5)
    tensors = dict(model.state_dict())
    levels = []
    for index, (steps, nodes) in enumerate(TREES):
        tensors[f"latents/{index}"] = torch.randn(len(nodes), steps, HIDDEN_SIZE)
        levels += levels_of(nodes, tensors[f"latents/{index}"])

    logits = lambda whole: [torch.stack([model(chain, whole) for chain, _ in level]) for level in levels]
    tensors["logits/chain"], tensors["logits/node"] = (torch.cat(logits(whole)).T for whole in (True, False))
    labels = [torch.tensor([float(label) for _, label in level]) for level in levels]
    both = [losses([(x[:, column], y) for x, y in zip(logits(True), labels)]) for column in (0, 1)]
    names, parameters = zip(*sorted(model.named_parameters()))
    for loss in both[0]:
        tensors[f"loss/{loss}"] = torch.stack([own[loss] for own in both])
        gradients = torch.autograd.grad(tensors[f"loss/{loss}"].sum(), parameters, retain_graph=True)
        tensors[f"gradients/{loss}"] = torch.cat([gradient.flatten() for gradient in gradients])

    setup = json.dumps({"shape": SHAPE, "trees": TREES, "parameters": names})
    tensors = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    save_file(tensors, "test/fixtures/expected/prm.safetensors", {"setup": setup})


main()
