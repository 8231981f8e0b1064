"""Remakes test/fixtures/encoders: small random classifiers, an adapter for each, and PyTorch's results."""

import json
import shutil
from collections import Counter
from pathlib import Path

import torch
import transformers as t
from encoder_expected import open_model, read_rows, run
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

ROOT = Path("test/fixtures/encoders")
ROWS = read_rows("test/fixtures/ranked.jsonl")
TEXTS = [text for row in ROWS for text in [row["prompt"], *row["responses"]]]
CHARACTERS = sorted(set("".join(TEXTS)) - {" "})
WORDS = sorted(word for word, count in Counter(" ".join(TEXTS).split()).items() if count > 1 and len(word) > 1)
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}


def word_pieces():
    letters = sorted({c.lower() for c in CHARACTERS})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    pieces += sorted({word.lower() for word in WORDS})
    return t.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)})


def byte_pairs(special):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=280, special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer


def roberta_tokenizer():
    model = json.loads(byte_pairs(ROBERTA_TOKENS).to_str())["model"]
    return t.RobertaTokenizer(vocab=model["vocab"], merges=[tuple(merge) for merge in model["merges"]])


def unigrams():
    pieces = [*ROBERTA_TOKENS, "▁", *CHARACTERS, *(f"▁{word}" for word in WORDS)]
    return t.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])


def modernbert_tokenizer():
    tokenizer = byte_pairs(["[PAD]", "[CLS]", "[SEP]"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B [SEP]", special_tokens=[("[CLS]", 1), ("[SEP]", 2)]
    )
    return t.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", cls_token="[CLS]", sep_token="[SEP]")


MODERN = {"pad_token_id": 0, "bos_token_id": 1, "cls_token_id": 1, "eos_token_id": 2, "sep_token_id": 2}
BIASES = {"norm_bias": True, "attention_bias": True, "mlp_bias": True, "classifier_bias": True}
MODELS = {
    "bert": (t.BertConfig, word_pieces, {}),
    "roberta": (t.RobertaConfig, roberta_tokenizer, {"type_vocab_size": 1}),
    "xlm-roberta": (t.XLMRobertaConfig, unigrams, {"type_vocab_size": 1, "num_labels": 2, "hidden_act": "gelu_new"}),
    "modernbert": (t.ModernBertConfig, modernbert_tokenizer, {**MODERN, "classifier_pooling": "mean"}),
    "modernbert-cls": (t.ModernBertConfig, modernbert_tokenizer, {**MODERN, **BIASES, "classifier_activation": "silu"}),
}


def randomise(parameters):
    for name, weight in parameters:
        weight.data.normal_(1 if "norm.weight" in name.lower() else 0, 0.2)


def make(name, config_class, make_tokenizer, options):
    torch.manual_seed(1)
    folder, adapter, tokenizer = ROOT / name, ROOT / name / "adapter", make_tokenizer()
    window = {"local_attention": 12} if config_class is t.ModernBertConfig else {}
    settings = {"num_labels": 1, **SIZES, **window, **options}
    config = config_class(vocab_size=len(tokenizer), max_position_embeddings=200, **settings)
    model = t.AutoModelForSequenceClassification.from_config(config)
    randomise(model.named_parameters())
    model.bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # The weights are stored in half the space, and computed with at f32.
    saved = folder / "config.json"
    saved.write_text(saved.read_text().replace("bfloat16", "float32"))

    whole, gradients = run(open_model(folder), tokenizer, ROWS, True)
    kept = {key: value for key, value in gradients.items() if ".1." not in key}
    lora = LoraConfig(task_type="SEQ_CLS", r=2, lora_alpha=4, target_modules="all-linear")
    base = t.AutoModelForSequenceClassification.from_pretrained(str(folder), num_labels=1, ignore_mismatched_sizes=True)
    tuned = get_peft_model(base, lora)
    randomise((key, weight) for key, weight in tuned.named_parameters() if weight.requires_grad)
    tuned.save_pretrained(adapter)
    (adapter / "README.md").unlink(missing_ok=True)
    adapted, gradients = run(open_model(adapter), tokenizer, ROWS, True)
    save_file({**kept, **gradients}, folder / "gradients.safetensors")

    with torch.no_grad():
        logits = open_model(folder)(**tokenizer(TEXTS[1], return_tensors="pt")).logits[0]
    alone = (logits[0] if len(logits) == 1 else logits[1] - logits[0]).item()
    results = {**whole, "adapter_scores": adapted["scores"], "adapter_loss": adapted["loss"], "alone": alone}
    (folder / "expected.json").write_text(json.dumps(results) + "\n")


shutil.rmtree(ROOT, ignore_errors=True)
for name, recipe in MODELS.items():
    make(name, *recipe)
