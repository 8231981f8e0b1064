"""Times epochs of TRL's RewardTrainer with LoRA. Usage: train.py PAIRS_IN_A_PASS

Pairs are sorted by length, so that little is padded, and passes are accumulated up to the job's batch size.
"""

import sys
import tempfile
import time

import datasets
import peft
import torch
import trl
from common import faster_dtype, job, report
from transformers import PrinterCallback, TrainerCallback

datasets.disable_progress_bars()
in_a_pass = int(sys.argv[1])
pairs = [
    {"chosen_ids": group["sequences"][pair["chosen"]], "rejected_ids": group["sequences"][pair["rejected"]]}
    for group in job["prompts"]
    for pair in group["pairs"]
]
pairs.sort(key=lambda pair: -max(map(len, pair.values())))
seconds = []


class Stopwatch(TrainerCallback):
    def on_epoch_begin(self, *_args, **_kwargs):
        self.started = time.perf_counter()

    def on_epoch_end(self, *_args, **_kwargs):
        seconds.append(time.perf_counter() - self.started)


dtype = faster_dtype({512: 1})
with tempfile.TemporaryDirectory() as out:
    settings = trl.RewardConfig(
        out,
        model_init_kwargs={"dtype": dtype},
        use_cpu=True,
        bf16=dtype == torch.bfloat16,
        gradient_checkpointing=False,
        per_device_train_batch_size=in_a_pass,
        gradient_accumulation_steps=job["batchSize"] // in_a_pass,
        train_sampling_strategy="sequential",
        num_train_epochs=job["warmUps"] + job["repeats"],
        max_length=None,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    lora = peft.LoraConfig(task_type="SEQ_CLS", r=8, lora_alpha=16, target_modules="all-linear")
    data = datasets.Dataset.from_list(pairs)
    trainer = trl.RewardTrainer(job["model"], settings, train_dataset=data, peft_config=lora, callbacks=[Stopwatch()])
    trainer.remove_callback(PrinterCallback)
    trainer.train()
report(seconds[job["warmUps"] :], dtype, peft, trl)
