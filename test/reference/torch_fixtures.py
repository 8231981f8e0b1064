"""Remakes test/fixtures/torch with torch.save: general values, and collections in the forms of the LatentMAS fork."""

import collections
import json
import pathlib

import numpy as np
import torch

OUT = pathlib.Path(__file__).parent.parent / "fixtures" / "torch"
FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64"]


def general_values():
    grid = torch.arange(24.0).reshape(2, 3, 4)
    shared = ["twice"]
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight.data = torch.tensor([[0.5, -2.0]])
    return {
        "plain": {
            "constants": [None, True, False],
            "integers": [0, 255, 256, 65536, -1, 2**31, -(2**40), 2**53 + 1, -(2**70)],
            "floats": [1.0, -0.1, float("inf"), float("nan")],
            "strings": ["", "Café 日本 😀", "x" * 300],
            "bytes": [b"", b"\x00\xff", bytearray(b"ab")],
            "tuples": [(), (1,), (1, 2), (1, 2, 3), (1, 2, 3, 4)],
            "sets": [{7}, frozenset([8])],
            "ordered": collections.OrderedDict(b=1, a=2),
            "by_number": {0: "a", 10: "b"},
            "shared": [shared, shared],
            "size": grid.shape,
            "numpy": [np.float64(0.1), np.float32(1.5), np.float16(-2), np.int64(-(2**40)), np.int32(-3), np.uint8(200), np.bool_(True)],
        },
        "dtypes": {
            **{name: torch.tensor([-1.5, 0, 96], dtype=getattr(torch, name)) for name in FLOATS},
            **{name: torch.tensor([-128, 0, 127], dtype=getattr(torch, name)) for name in INTEGERS},
            "uint8": torch.tensor([0, 255], dtype=torch.uint8),
            "bool": torch.tensor([True, False]),
        },
        "views": {
            "row": grid[1, 2],
            "transposed": grid[1].T,
            "stepped": grid[:, ::2, 1::2],
            "expanded": grid[0, 1, :2].expand(2, 2),
            "scalar": grid[1, 0, 1],
            "empty": torch.zeros(0, 3),
            "parameter": layer.weight,
        },
        "state_dict": layer.state_dict(),
        "huge_integer": torch.tensor([2**53 + 1]),
    }


def latent_path(path_id, agent, parent, score, dtype, prm_score=None):
    """Step s of path p is the vector (p, s, 0.5), and its hidden state is (p, -1, 0.25)."""
    return {
        "path_id": path_id,
        "agent_name": ["Planner", "Critic", "Refiner"][agent],
        "agent_idx": agent,
        "parent_path_id": parent,
        "score": np.float64(score),
        "prm_score": prm_score,
        "metadata": {"temperature": 0.7, "diversity_strategy": "hybrid", "base_score": np.float32(0.5), "batch_idx": 0},
        "latent_history": torch.tensor([[[path_id, step, 0.5]] for step in range(2)], dtype=dtype),
        "hidden_states": torch.tensor([[path_id, -1, 0.25]], dtype=dtype),
        "num_latent_steps": 2,
    }


def judger_path(path_id, leaf, answer, gold):
    grade = {"decoded_answer": f"It is {answer}.", "extracted_answer": answer, "is_correct": answer == gold}
    return {
        **leaf,
        "path_id": path_id,
        "agent_name": "Judger",
        "agent_idx": 3,
        "parent_path_id": leaf["path_id"],
        "prm_score": float(answer == gold),
        "metadata": grade,
        "latent_history": None,
        "num_latent_steps": 0,
    }


def question(text, gold, final, paths, labels, score_key):
    nodes = []
    for path, label in zip(paths, labels, strict=True):
        path["child_path_ids"] = [other["path_id"] for other in paths if other["parent_path_id"] == path["path_id"]]
        nodes.append(
            {
                "path_id": path["path_id"],
                "agent_name": path["agent_name"],
                "parent_id": path["parent_path_id"],
                "children_ids": path["child_path_ids"],
                score_key: float(path["score"]),
                "prm_score": label,
                "is_leaf": not path["child_path_ids"],
            }
        )
    edges = [(node["path_id"], child) for node in nodes for child in node["children_ids"]]
    return {
        "question_id": "q_0",
        "question": text,
        "gold_answer": gold,
        "final_answer": final,
        "is_correct": final == gold,
        "tree_structure": {"nodes": nodes, "edges": edges, "num_nodes": len(nodes), "num_edges": len(edges)},
        "paths": paths,
    }


def early_question(text, first_id, final):
    """One parent a level. Every childless path, explored or not, has the question's verdict, in the tree alone."""
    shape = [(0, None), (0, None), (1, first_id), (1, first_id), (2, first_id + 3), (2, first_id + 3)]
    paths = [latent_path(first_id + i, agent, parent, 0.5, torch.float32) for i, (agent, parent) in enumerate(shape)]
    return question(text, "4", final, paths, [float(final == "4")] * 6, "score")


def late_question(text, rows, answers, final):
    paths = [latent_path(i, agent, parent, score, torch.bfloat16, np.float64(label)) for i, agent, parent, score, label in rows]
    by_id = {path["path_id"]: path for path in paths}
    paths += [judger_path(90 + i, by_id[leaf], answer, "8") for i, (leaf, answer) in enumerate(answers.items())]
    return question(text, "8", final, paths, [float(path["prm_score"]) for path in paths], "original_score")


def save_batch(folder, questions):
    name = "gsm8k_latent_mas_multipath_20241226_120000"
    (OUT / folder).mkdir(exist_ok=True)
    batch = {"batch_name": name, "timestamp": name[-15:], "num_questions": len(questions), "questions": questions}
    torch.save(batch, OUT / folder / f"{name}.pt")
    metadata = {"task": "gsm8k", "model": folder, "timestamp": "2024-12-26T12:00:00.123456", "data_file": f"{name}.pt"}
    (OUT / folder / f"{name}_metadata.json").write_text(json.dumps(metadata, indent=2) + "\n")


OUT.mkdir(exist_ok=True)
for protocol in range(2, 6):
    torch.save(general_values(), OUT / f"protocol_{protocol}.pt", pickle_protocol=protocol)
torch.save({"a": torch.ones(1)}, OUT / "legacy.pt", _use_new_zipfile_serialization=False)
torch.save({"a": torch.nn.Identity()}, OUT / "module.pt")

early = [early_question("2 + 2?", 0, "4"), early_question("1 + 3?", 6, "")]
save_batch("early", early)
torch.save({**early[0], "metadata": {"question_idx": 0}}, OUT / "early" / "question_000000_20241226_120001.pt")

# Rows of (id, agent, parent, score, label). Unexplored paths count as 0, and the gold picks the final answer.
unexplored = [(10, 0, None, 0.9, 1 / 6), (11, 0, None, 0.1, 0), (12, 1, 10, 0.8, 1 / 3), (13, 1, 10, 0.2, 0)]
unexplored += [(14, 2, 12, 0.7, 0), (15, 2, 12, 0.6, 0), (16, 2, 12, 0.5, 1)]
# Path 24, a merger of 22 and 23, was never saved, and 26 is its child.
merged = [(20, 0, None, 0.9, 1 / 3), (21, 1, 20, 0.8, 1), (22, 1, 20, 0.7, 0), (23, 1, 20, 0.6, 0)]
merged += [(25, 2, 21, 0.9, 1), (26, 2, 24, 0.4, 0)]
save_batch(
    "late",
    [late_question("3 + 5?", unexplored, {14: "5", 15: "5", 16: "8"}, "8"), late_question("2 * 4?", merged, {25: "8", 26: "6"}, "8")],
)
