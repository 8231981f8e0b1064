"""Prints what AutoTokenizer makes of some texts and chats, for each folder. Usage: tokenize_texts.py REQUEST.json"""

import json
import sys
from pathlib import Path

from jinja2 import TemplateError
from transformers import AutoTokenizer


def render(tokenizer, chat, **options):
    try:
        return tokenizer.apply_chat_template(chat, tokenize=False, **options)
    except TemplateError:
        return None


def describe(folder, texts, chats):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer(text).input_ids for text in texts]
    return {
        "size": len(tokenizer),
        "roles": [tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id],
        "ids": ids,
        "bare_ids": [tokenizer(text, add_special_tokens=False).input_ids for text in texts],
        "decoded": [tokenizer.decode(sequence, skip_special_tokens=True) for sequence in ids],
        "decoded_whole": [tokenizer.decode(sequence) for sequence in ids],
        "chats": [
            render(tokenizer, chat, add_generation_prompt=opens, enable_thinking=think)
            for chat in (chats if tokenizer.chat_template else [])
            for opens, think in [(False, False), (True, False), (True, True)]
        ],
    }


request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
print(json.dumps({folder: describe(folder, request["texts"], request["chats"]) for folder in request["folders"]}))
