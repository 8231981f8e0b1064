"""Saves random Gemmas with the published heads, caps and layouts, and prints their results. Usage: gemma_sizes.py FOLDER"""

import json
import sys
from pathlib import Path

import fixture_expected as expected
import fixture_models as models
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
TEXT = dict(
    vocab_size=304, hidden_size=32, intermediate_size=64, num_attention_heads=2, num_key_value_heads=1, sliding_window=16
)
VISION = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=8, patch_size=4)
CONFIGS = {
    "gemma2": TEXT | dict(num_hidden_layers=3),
    "gemma3": dict(text_config=TEXT | dict(num_hidden_layers=6), vision_config=VISION, mm_tokens_per_image=4),
}


def saved(auto_class, family, tokenizer, folder):
    config = AutoConfig.for_model(family, num_labels=1, **CONFIGS[family])
    model = auto_class.from_config(config)
    models.randomise(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return auto_class.from_pretrained(folder, attn_implementation="eager").eval()


def describe(family, root, rows):
    tokenizer = AutoTokenizer.from_pretrained(FIXTURES / "models" / family)
    ids = [[expected.encode_example(tokenizer, row["prompt"], text) for text in row["responses"]] for row in rows]
    classifier = saved(AutoModelForSequenceClassification, family, tokenizer, root / "classifier")
    result = {"classifier": expected.score_values(classifier, ids)}

    lora = LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    adapted = get_peft_model(classifier, lora).eval()
    adapted.save_pretrained(root / "adapter")
    result["adapter"] = expected.score_values(adapted, ids)

    model = saved(AutoModelForCausalLM, family, tokenizer, root / "model")
    prompt = torch.tensor([expected.encode_prompt(tokenizer, expected.PROMPT)])
    ends = tokenizer.convert_tokens_to_ids(["<eos>", "<end_of_turn>"])
    options = dict(max_new_tokens=12, do_sample=False, length_penalty=0.0, eos_token_id=ends)
    replies = [model.generate(prompt, num_beams=beams, **options)[0, prompt.shape[1] :].tolist() for beams in (1, 3)]
    result["replies"] = [[token for token in reply if token not in ends] for reply in replies]
    return result


torch.manual_seed(1)
rows = [json.loads(line) for line in (FIXTURES / "ranked.jsonl").read_text().splitlines()]
print(json.dumps({family: describe(family, Path(sys.argv[1]) / family, rows) for family in CONFIGS}))
