"""PRMs on text in PyTorch. Usage: step_prms.py ROWS.json WORK_FOLDER OUR_FOLDER...

Saves random PRMs in TRL's and Qwen's layouts, and prints each step's probability under those and under ours.
"""

import json
import sys
from pathlib import Path

import torch
from peft import AutoPeftModelForTokenClassification, LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForTokenClassification, AutoTokenizer

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
rows, work = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), Path(sys.argv[2])
torch.manual_seed(0)
torch.set_grad_enabled(False)


def as_trl(model, tokenizer, separator="\n"):
    def encode(text):
        return tokenizer.encode(text, add_special_tokens=False)

    found = []
    for row in rows:
        ids, ends = [tokenizer.bos_token_id] * (tokenizer.bos_token_id is not None) + encode(row["prompt"]), []
        for step in row["completions"]:
            ids += encode(step) + encode(separator)
            ends.append(len(ids) - 1)
        found += model.eval()(input_ids=torch.tensor([ids])).logits[0, ends].softmax(-1)[:, 1].tolist()
    return found


def trl_layout(family, is_adapter):
    base, folder = str(MODELS / family), str(work / f"{family}-{is_adapter}")
    model = AutoModelForTokenClassification.from_pretrained(base, num_labels=2, dtype=torch.float32)
    if is_adapter:
        model = get_peft_model(model, LoraConfig(task_type="TOKEN_CLS", init_lora_weights=False))
    for name, weight in model.named_parameters():
        if "score" in name or "classifier" in name:
            weight.normal_(std=0.3)
    tokenizer = AutoTokenizer.from_pretrained(base)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, as_trl(model, tokenizer)


def qwen_layout():
    folder = work / "qwen-prm"
    tokenizer = AutoTokenizer.from_pretrained(MODELS / "qwen2")
    tokenizer.add_special_tokens({"extra_special_tokens": ["<extra_0>"]})
    backbone = AutoModel.from_pretrained(MODELS / "qwen2", dtype=torch.float32).eval()
    backbone.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    width = backbone.config.hidden_size
    head = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))
    backbone.config.architectures = ["Qwen2ForProcessRewardModel"]
    backbone.config.auto_map = {"AutoModel": "modeling_qwen2_rm.Qwen2ForProcessRewardModel"}
    backbone.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    tensors = torch.nn.ModuleDict({"model": backbone, "score": head}).state_dict()
    save_file({**tensors, "lm_head.weight": torch.zeros(len(tokenizer), width)}, folder / "model.safetensors")

    found = []
    for row in rows:
        chat = [
            {"role": "system", "content": "Please reason step by step, and put your final answer within \\boxed{}."},
            {"role": "user", "content": row["prompt"]},
            {"role": "assistant", "content": "".join(f"{step}<extra_0>" for step in row["completions"])},
        ]
        ids = tokenizer.encode(tokenizer.apply_chat_template(chat, tokenize=False), return_tensors="pt")
        marks = ids == tokenizer.convert_tokens_to_ids("<extra_0>")
        found += head(backbone(ids).last_hidden_state)[marks].softmax(-1)[:, 1].tolist()
    return str(folder), found


def ours(folder):
    is_adapter = (Path(folder) / "adapter_config.json").exists()
    opener = AutoPeftModelForTokenClassification if is_adapter else AutoModelForTokenClassification
    model = opener.from_pretrained(folder, dtype=torch.float32)
    return folder, as_trl(model, AutoTokenizer.from_pretrained(folder), "\n\n")


made = [trl_layout("llama3", False), trl_layout("gpt2", False), trl_layout("qwen2", True), qwen_layout()]
print(json.dumps(dict(made + [ours(folder) for folder in sys.argv[3:]])))
