"""What TRL's DPOTrainer computes at f32 on the pairs of ranked.jsonl. It needs trl 1.20, and writes expected/dpo.*.

A policy is a small model with the LoRA factors of its adapter, or with those merged in. For gradients the reference is the
model without them. For curves it is the policy as it starts, and the trainer takes full-batch steps.
"""

import itertools
import json
import tempfile
from pathlib import Path

import datasets
import peft
import torch
import trl
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

FIXTURES = Path(__file__).parent.parent / "fixtures"
STEPS = 6
GRADIENTS = [
    dict(model="llama", tune="lora", loss_type="sigmoid", beta=0.1, sft_weight=0),
    dict(model="llama", tune="lora", loss_type="sigmoid_norm", beta=2, sft_weight=0),
    dict(model="llama", tune="lora", loss_type="ipo", beta=0.5, sft_weight=0),
    dict(model="qwen3", tune="lora", loss_type="sigmoid", beta=0.3, sft_weight=0.5),
    dict(model="gpt2", tune="full", loss_type="ipo", beta=0.1, sft_weight=1),
]
CURVES = [
    dict(model="llama", tune="lora", loss_type="sigmoid", beta=0.1, sft_weight=0, learning_rate=1e-3),
    dict(model="gpt2", tune="full", loss_type="sigmoid_norm", beta=2, sft_weight=0.2, learning_rate=1e-4),
]
torch.set_num_threads(1)


def pairs(tokenizer):
    """The prompts are rendered here, since for messages TRL also predicts the line feed after the end of the turn."""
    for line in (FIXTURES / "ranked.jsonl").read_text().splitlines():
        row = json.loads(line)
        prompt = row["prompt"] + "\n"
        if tokenizer.chat_template:
            messages = [{"role": "user", "content": row["prompt"]}]
            prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, enable_thinking=False)
        for (chosen, high), (rejected, low) in itertools.permutations(zip(row["responses"], row["scores"]), 2):
            if high > low:
                yield {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def base(case):
    return AutoModelForCausalLM.from_pretrained(FIXTURES / "models" / case["model"], dtype=torch.float32)


def policy(case):
    folder = FIXTURES / "adapters" / case["model"]
    config = peft.LoraConfig.from_pretrained(folder)
    config.task_type, config.modules_to_save, config.inference_mode = "CAUSAL_LM", None, False
    model = peft.get_peft_model(base(case), config)
    factors = {name: value for name, value in load_file(folder / "adapter_model.safetensors").items() if "lora_" in name}
    assert not peft.set_peft_model_state_dict(model, factors).unexpected_keys
    return model if case["tune"] == "lora" else model.merge_and_unload().requires_grad_()


def trainer_for(case, out, reference=None):
    tokenizer = AutoTokenizer.from_pretrained(FIXTURES / "models" / case["model"])
    data = datasets.Dataset.from_list(list(pairs(tokenizer)))
    settings = trl.DPOConfig(
        out,
        loss_type=[case["loss_type"], "sft"],
        loss_weights=[1, case["sft_weight"]],
        beta=case["beta"],
        learning_rate=case.get("learning_rate", 0),
        precompute_ref_log_probs=reference is None,
        per_device_train_batch_size=len(data),
        max_steps=STEPS,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
    )
    return trl.DPOTrainer(policy(case), reference, settings, train_dataset=data, processing_class=tokenizer)


gradients = {}
with tempfile.TemporaryDirectory() as out:
    for index, case in enumerate(GRADIENTS):
        trainer = trainer_for(case, out, base(case))
        loss = trainer.compute_loss(trainer.model, next(iter(trainer.get_train_dataloader())))
        loss.backward()
        case["loss"] = loss.item()
        for name, weight in trainer.model.named_parameters():
            # The second layer of a whole model would only make the file larger.
            if weight.grad is not None and ".h.1." not in name:
                gradients[f"{index}/{name.replace('.default', '')}"] = weight.grad
    for case in CURVES:
        trainer = trainer_for(case, out)
        trainer.train()
        steps = trainer.state.log_history[:STEPS]
        case |= {"losses": [step["loss"] for step in steps], "gradient_norms": [step["grad_norm"] for step in steps]}

save_file(gradients, FIXTURES / "expected/dpo.safetensors")
values = {"trl": trl.__version__, "gradients": GRADIENTS, "curves": CURVES}
(FIXTURES / "expected/dpo.json").write_text(json.dumps(values, indent=1) + "\n")
