"""Times one epoch of TRL's DPOTrainer with LoRA, and its pass for the reference, in CPU seconds. Usage: dpo.py PAIRS_IN_A_PASS

Pairs are sorted by length, so that little is padded. Importing and loading the model are not counted.
"""

import sys
import tempfile
import time

import datasets
import peft
import torch
import trl
from common import faster_dtype, job, report
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback

datasets.disable_progress_bars()
in_a_pass = int(sys.argv[1])
pairs = [
    {
        "prompt": [{"role": "user", "content": group["prompt"]}],
        **{side: [{"role": "assistant", "content": group["responses"][pair[side]]}] for side in ("chosen", "rejected")},
    }
    for group in job["groups"]
    for pair in group["pairs"]
]
pairs.sort(key=lambda pair: -len(pair["prompt"][0]["content"]) - max(len(pair[side][0]["content"]) for side in ("chosen", "rejected")))

dtype = faster_dtype({512: 1})
model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=dtype)
tokenizer = AutoTokenizer.from_pretrained(job["model"])
lora = peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, target_modules="all-linear")
make_trainer = trl.DPOTrainer  # TRL imports it on first use.
with tempfile.TemporaryDirectory() as out:
    settings = trl.DPOConfig(
        out,
        use_cpu=True,
        bf16=dtype == torch.bfloat16,
        gradient_checkpointing=False,
        precompute_ref_log_probs=True,
        precompute_ref_batch_size=in_a_pass,
        per_device_train_batch_size=in_a_pass,
        gradient_accumulation_steps=job["batchSize"] // in_a_pass,
        train_sampling_strategy="sequential",
        num_train_epochs=1,
        max_length=None,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    data = datasets.Dataset.from_list(pairs)
    started = time.process_time()
    trainer = make_trainer(model, args=settings, train_dataset=data, processing_class=tokenizer, peft_config=lora)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
report([time.process_time() - started], dtype, peft, trl)
