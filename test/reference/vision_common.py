"""What transformers computes from image files and texts, for the fixtures and for published models alike."""

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer, CLIPImageProcessorPil, ViTImageProcessorPil, ViTModel
from transformers.image_utils import load_image

torch.set_grad_enabled(False)


def picture(width, height, seed):
    """Slopes, a disc with a hard edge and some noise, so that filters and orientations differ on it."""
    y, x = np.mgrid[:height, :width]
    pixels = np.stack([255 * x / width, 255 * y / height, 128 + 100 * np.sin(x / 3 + seed) * np.cos(y / 5)], axis=-1)
    pixels[(x - width / 3) ** 2 + (y - height / 2) ** 2 < (min(width, height) / 4) ** 2] = (255, 0, 40 * seed)
    pixels += np.random.default_rng(seed).integers(-3, 4, pixels.shape) * 8
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def bert_states(folder, texts, max_length):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder, dtype=torch.float32)
    encoded = [tokenizer(text, truncation=True, max_length=max_length, return_tensors="pt") for text in texts]
    return [model(**inputs).last_hidden_state[0] for inputs in encoded]


def vit_vectors(folder, files):
    processor = ViTImageProcessorPil.from_pretrained(folder)
    model = ViTModel.from_pretrained(folder, add_pooling_layer=False, dtype=torch.float32)
    return model(**processor([load_image(str(file)) for file in files], return_tensors="pt")).last_hidden_state[:, 0]


def clip_vectors(folder, texts, files):
    model = AutoModel.from_pretrained(folder, dtype=torch.float32)
    limit = model.config.text_config.max_position_embeddings
    tokens = AutoTokenizer.from_pretrained(folder)(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt")
    pixels = CLIPImageProcessorPil.from_pretrained(folder)([load_image(str(file)) for file in files], return_tensors="pt")
    output = model(**tokens, **pixels)
    return output.text_embeds, output.image_embeds


def chat_inputs(processor, prompt, split):
    system = {"role": "system", "content": [{"type": "text", "text": prompt["system"]}]}
    content = [part if part["type"] == "text" else {"type": "image"} for part in prompt["parts"]]
    text = processor.apply_chat_template([system, {"role": "user", "content": content}], add_generation_prompt=True)
    images = [load_image(part["path"]) for part in prompt["parts"] if part["type"] == "image"]
    return processor(text=text, images=[images], do_image_splitting=split, return_tensors="pt")


def answer(model, inputs, new_tokens):
    """The vectors of the tiles, the logits of the first new token, and the greedy reply without its end token."""
    tiles = []
    hook = model.model.connector.register_forward_hook(lambda module, arguments, output: tiles.append(output))
    output = model.generate(
        **inputs, max_new_tokens=new_tokens, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    hook.remove()
    reply = output.sequences[0, inputs["input_ids"].shape[1] :].tolist()
    return tiles[0], output.logits[0][0], [token for token in reply if token != model.generation_config.eos_token_id]
