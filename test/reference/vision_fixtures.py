"""Remakes the small encoders, the small SmolVLM, the test images, and what transformers and Pillow make of them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import torch
import transformers as tf
from fixture_tokenizers import CORPUS, byte_level, train, write
from PIL import Image
from safetensors.torch import save_file
from tokenizers import pre_tokenizers
from transformers.image_utils import load_image
from vision_common import answer, bert_states, chat_inputs, clip_vectors, picture, vit_vectors

os.chdir(Path(__file__).parents[2])
ROOT = Path("test/fixtures")
IMAGES = ROOT / "images"
FILES = [IMAGES / "wide.png", IMAGES / "tall.jpg"]
TEXTS = ["What is the best tea?", "", "The SEA  is blue, café 120", "the water and the leaves " * 12, "tea <|endoftext|> sky"]
SIZES = dict(hidden_size=32, intermediate_size=32, num_hidden_layers=2, num_attention_heads=4)

# As in the first SmolVLM releases, a message must be a list of parts.
TEMPLATE = r"""{{- bos_token -}}
{%- for message in messages -%}
  {{- message.role | capitalize -}}{{- ':' if message.content[0].type == 'image' else ': ' -}}
  {%- for part in message.content -%}{{- part.text if part.type == 'text' else '<image>' -}}{%- endfor -%}
  {{- '<end_of_utterance>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}Assistant:{%- endif -%}
"""
PROMPT = {
    "system": "Be brief.",
    "parts": [
        {"type": "image", "path": str(FILES[0])},
        {"type": "text", "text": "Question: Is the sea blue? Short answer: yes"},
        {"type": "image", "path": str(FILES[1])},
        {"type": "text", "text": "Question: Are there 12? Short answer:"},
    ],
}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value) + "\n")


def save(name, model_class, config):
    """Norms and biases are random too, so that leaving one out shows."""
    folder = ROOT / "models" / name
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(len(name))
    model = model_class(config)
    for key, tensor in model.named_parameters():
        is_gain = "norm" in key.lower() and key.endswith("weight")
        tensor.normal_(1 if is_gain else 0, 0.2)
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder


def images(tensors):
    IMAGES.mkdir(exist_ok=True)
    picture(45, 26, 1).save(FILES[0])
    picture(37, 83, 2).save(FILES[1], quality=85)
    small = picture(12, 8, 3)
    turned = Image.Exif()
    turned[0x0112] = 6
    small.save(IMAGES / "turned.jpg", exif=turned)
    small.convert("L").save(IMAGES / "grey.png")
    small.convert("P", palette=Image.Palette.ADAPTIVE, colors=16).save(IMAGES / "palette.gif")
    Image.merge("CMYK", [*small.split(), small.split()[0].point(lambda value: value // 2)]).save(IMAGES / "cmyk.jpg")
    Image.merge("RGBA", [*small.split(), small.split()[1]]).save(IMAGES / "alpha.png")
    Image.merge("LA", small.split()[:2]).save(IMAGES / "grey-alpha.png")
    for file in sorted(set(IMAGES.iterdir()) - set(FILES)):
        tensors[file.name] = torch.tensor(np.array(load_image(str(file))))
    for name in ["bilinear", "bicubic", "lanczos"]:
        resized = load_image(str(FILES[0])).resize((13, 31), Image.Resampling[name.upper()])
        tensors[name] = torch.tensor(np.array(resized))


def bert(tensors):
    words = sorted(set(CORPUS.lower().replace(".", " ").replace(",", " ").replace("?", " ").split()))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", ",", "ca", "##fe", *words]
    folder = save("bert", tf.BertModel, tf.BertConfig(**SIZES, vocab_size=len(vocabulary), max_position_embeddings=32))
    tf.BertTokenizer(vocab={word: index for index, word in enumerate(vocabulary)}).save_pretrained(folder)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    write_json(folder / "modules.json", [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules])
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 24, "do_lower_case": False})
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True})
    states = bert_states(folder, TEXTS, 24)
    tensors["bert.mean"] = torch.stack([each.mean(0) for each in states])
    tensors["bert.max"] = torch.stack([each.amax(0) for each in states])
    tensors["bert.cls"] = torch.stack([each[0] for each in states])


def vit(tensors):
    folder = save("vit", tf.ViTForImageClassification, tf.ViTConfig(**{**SIZES, "hidden_size": 24}, image_size=16, patch_size=4))
    write_json(folder / "preprocessor_config.json", {"do_normalize": True, "do_resize": True, "size": 16})
    tensors["vit"] = vit_vectors(folder, FILES)


def clip(tensors):
    # With no pieces for other bytes, "é" is the unknown token, which for CLIP is the end token.
    letters = [letter for letter in sorted(pre_tokenizers.ByteLevel.alphabet()) if letter.isascii()]
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), "th", "the</w>", "<|startoftext|>", "<|endoftext|>"]
    text = dict(SIZES, vocab_size=len(pieces), max_position_embeddings=24, bos_token_id=0, eos_token_id=2)
    vision = dict(SIZES, image_size=16, patch_size=4)
    folder = save("clip", tf.CLIPModel, tf.CLIPConfig(text_config=text, vision_config=vision, projection_dim=16))
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tf.CLIPTokenizer(vocab=vocabulary, merges=[("t", "h"), ("th", "e</w>")]).save_pretrained(folder)
    write_json(folder / "preprocessor_config.json", {"size": 18, "crop_size": 16, "resample": 3})
    tensors["clip.texts"], tensors["clip.images"] = clip_vectors(folder, TEXTS, FILES)


def smolvlm(tensors):
    grid = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    markers = ["<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>"]
    tokenizer = train(byte_level(), first=["<|endoftext|>", "<|im_start|>"], last=grid + markers)
    end = tokenizer.token_to_id("<end_of_utterance>")
    text = dict(SIZES, model_type="llama", num_key_value_heads=2, vocab_size=tokenizer.get_vocab_size())
    config = tf.Idefics3Config(
        text_config=dict(text, max_position_embeddings=2048, pad_token_id=0, eos_token_id=end),
        vision_config=dict(SIZES, image_size=16, patch_size=4),
        image_token_id=tokenizer.token_to_id("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    folder = save("smolvlm", tf.Idefics3ForConditionalGeneration, config)
    write(folder, tokenizer, tokenizer_class="GPT2Tokenizer", bos_token="<|im_start|>", eos_token="<end_of_utterance>")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
    write_json(folder / "preprocessor_config.json", {**sizes, "do_image_splitting": True, "resample": 1})
    processor = tf.Idefics3Processor(
        tf.Idefics3ImageProcessorPil.from_pretrained(folder),
        tf.AutoTokenizer.from_pretrained(folder),
        image_seq_len=4,
        chat_template=TEMPLATE,
    )
    model = tf.Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    expected = {"prompt": PROMPT}
    for name, split in [("whole", False), ("split", True)]:
        inputs = chat_inputs(processor, PROMPT, split)
        tensors[f"{name}.tiles"], tensors[f"{name}.logits"], greedy = answer(model, inputs, 8)
        expected[name] = {"ids": inputs["input_ids"][0].tolist(), "greedy_ids": greedy}
    return expected


tensors = {}
for make in [images, bert, vit, clip]:
    make(tensors)
write_json(ROOT / "expected/vision.json", {"texts": TEXTS, "files": [str(file) for file in FILES], **smolvlm(tensors)})
save_file({name: tensor.clone().contiguous() for name, tensor in tensors.items()}, ROOT / "expected/vision.safetensors")
