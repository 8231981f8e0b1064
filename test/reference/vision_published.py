"""Runs the published encoders and SmolVLM on generated images. Usage: MINILM VIT SMOLVLM FOLDER"""

import json
import sys
from pathlib import Path

import torch
from PIL import ImageDraw
from safetensors.torch import save_file
from transformers import AutoProcessor, Idefics3ForConditionalGeneration
from vision_common import answer, bert_states, chat_inputs, picture, vit_vectors

minilm, vit, smolvlm, out = sys.argv[1:]
texts = ["Is there a fracture of the left rib?", "My card hasn't arrived – café ☕ 你好", "a long way " * 120]
file = str(Path(out) / "scene.jpg")
scene = picture(640, 427, 1)
ImageDraw.Draw(scene).rectangle((420, 120, 580, 300), fill="blue")
scene.save(file, quality=90)
prompt = {
    "system": "Answer in 1 or 2 words.",
    "parts": [{"type": "image", "path": file}, {"type": "text", "text": "Question:  What colour is the circle? Short answer:"}],
}

processor = AutoProcessor.from_pretrained(smolvlm, backend="pil")
# The hub has the same template in a file of the processor's, which rewardtree does not fetch.
processor.chat_template = processor.tokenizer.chat_template
whole, split = (chat_inputs(processor, prompt, splits) for splits in (False, True))
tiles, logits, greedy = answer(Idefics3ForConditionalGeneration.from_pretrained(smolvlm, dtype=torch.float32), whole, 8)
tensors = {
    "minilm": torch.stack([states.mean(0) for states in bert_states(minilm, texts, 256)]),
    "vit": vit_vectors(vit, [file]),
    "tiles": tiles,
    "logits": logits,
    "split_pixels": split["pixel_values"],
}
save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, Path(out) / "expected.safetensors")
ids = {"whole_ids": whole["input_ids"][0].tolist(), "split_ids": split["input_ids"][0].tolist()}
print(json.dumps({"texts": texts, "prompt": prompt, "greedy_ids": greedy, **ids}))
