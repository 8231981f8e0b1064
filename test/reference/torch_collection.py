"""Usage: torch_collection.py FOLDER

Opens every .pt file of a latent collection with weights_only=True, checks each field's type and the tree's
consistency, and prints a summary as JSON. A fault ends it with a traceback.
"""

import json
import pathlib
import sys
import zipfile

import torch

AGENTS = ["planner", "critic", "refiner"]
NONE = type(None)
QUESTION = dict(question_id=str, question=str, gold_answer=str, final_answer=(str, NONE), is_correct=bool, paths=list, tree_structure=dict)
SHARED = dict(path_id=int, agent_name=str, agent_idx=int, score=float, prm_score=(float, NONE))
PATH = dict(SHARED, parent_path_id=(int, NONE), child_path_ids=list, num_latent_steps=int, metadata=dict)
NODE = dict(SHARED, parent_id=(int, NONE), children_ids=list, is_leaf=bool, depth=int)
TREE = dict(nodes=list, edges=list, root_ids=list, is_correct=bool, num_nodes=int, num_edges=int, max_depth=int)
ROLLOUT = dict(decoded_answer=str, extracted_answer=(str, NONE), is_correct=(bool, NONE), truncated=bool)
PATH_METADATA = dict(
    {key: (float, NONE) for key in ["temperature", "base_score", "latent_consistency", "merged_score"]},
    latent_steps=int,
    diversity_strategy=(str, NONE),
    status=str,
    merged_into=(int, NONE),
    num_rollouts=int,
)


def check_types(record, types):
    for key, allowed in types.items():
        assert type(record[key]) in (allowed if isinstance(allowed, tuple) else [allowed]), (key, record[key])


def check_path(path, node, paths):
    for record, types in [(path, PATH), (node, NODE), (path["metadata"], PATH_METADATA)]:
        check_types(record, types)
    steps, hidden = path["latent_history"], path["hidden_states"]
    assert steps.dtype == hidden.dtype == torch.float32 and steps.isfinite().all() and hidden.isfinite().all()
    assert hidden.dim() == 1 and steps.shape == (path["num_latent_steps"], len(hidden))
    assert all(node[key] == path[key] for key in SHARED) and node["parent_id"] == path["parent_path_id"]
    assert node["depth"] == path["agent_idx"] == AGENTS.index(path["agent_name"])
    assert node["is_leaf"] == (path["agent_name"] == "refiner")

    children = [other for other in paths if other["parent_path_id"] == path["path_id"]]
    assert path["child_path_ids"] == node["children_ids"] == [child["path_id"] for child in children]
    rollouts = path["metadata"]["rollouts"] if node["is_leaf"] else []
    for rollout in rollouts:
        check_types(rollout, ROLLOUT)
        if "state" in rollout:
            check_types(rollout, dict(mean_log_probability=float, num_tokens=int))
            assert rollout["state"].shape == path["judger_state"].shape == hidden.shape
    grades = [rollout["is_correct"] for rollout in rollouts if rollout["is_correct"] is not None]
    assert path["metadata"]["num_rollouts"] == len(grades) + sum(child["metadata"]["num_rollouts"] for child in children)
    below = grades + [child["prm_score"] for child in children if child["prm_score"] is not None]
    assert abs(path["prm_score"] - sum(below) / len(below)) < 1e-9 if below else path["prm_score"] is None


def summary(question):
    check_types(question, QUESTION)
    paths, tree = question["paths"], question["tree_structure"]
    check_types(tree, TREE)
    for path, node in zip(paths, tree["nodes"], strict=True):
        check_path(path, node, paths)
    for rollout in question.get("rollouts", []):
        check_types(rollout, ROLLOUT)
    assert tree["edges"] == [(path["parent_path_id"], path["path_id"]) for path in paths if path["agent_idx"] > 0]
    assert tree["root_ids"] == [path["path_id"] for path in paths if path["parent_path_id"] is None]
    assert tree["num_nodes"] == len(paths) and tree["num_edges"] == len(tree["edges"])
    assert tree["max_depth"] == (2 if paths else 0) and tree["is_correct"] == question["is_correct"]
    return {
        "id": question["question_id"],
        "question": question["question"],
        "is_correct": question["is_correct"],
        # Only a path with no graded answer below it has no number to format.
        "labels": [None if path["prm_score"] is None else f"{path['prm_score']:.4f}" for path in paths],
        "shapes": sorted({tuple(path["latent_history"].shape) for path in paths}),
        "sum": sum(path[key].double().sum().item() for path in paths for key in ["latent_history", "hidden_states"]),
        "tree": f"{tree['num_nodes']} nodes, {tree['num_edges']} edges",
    }


def load(file):
    with zipfile.ZipFile(file) as archive:
        assert archive.testzip() is None
    return torch.load(file, weights_only=True)


folder = pathlib.Path(sys.argv[1])
questions, batches = [], []
for file in sorted(folder.glob("question_*.pt")):
    data = load(file)
    check_types(data["metadata"], dict(question_idx=int, timestamp=str, num_paths=int))
    assert file.name == f"question_{data['metadata']['question_idx']:06d}_{data['metadata']['timestamp']}.pt"
    assert data["metadata"]["num_paths"] == len(data["paths"])
    questions.append(summary(data))
for file in sorted(folder.glob("batch_*.pt")):
    data = load(file)
    check_types(data, dict(batch_name=str, timestamp=str, num_questions=int, questions=list))
    metadata = json.loads(file.with_name(f"{file.stem}_metadata.json").read_text(encoding="utf-8"))
    assert data["batch_name"] == metadata["batch_name"] == file.stem and metadata["data_file"] == file.name
    assert data["num_questions"] == metadata["num_questions"] == len(data["questions"])
    assert metadata["num_paths_total"] == sum(len(question["paths"]) for question in data["questions"])
    repeats = [summary(question) for question in data["questions"]] == questions
    batches.append({"num_questions": data["num_questions"], "equals_question_files": repeats})
assert questions or batches, f"no question or batch file in {folder}"
print(json.dumps({"questions": questions, "batches": batches}))
