"""Small byte-level BPE tokenizers, each laid out like those that its model family publishes."""

import json

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

VOCABULARY_SIZE = 304

CORPUS = """system
You are a helpful assistant.
user
What is the best way to make tea? Tell the reader how the water and the leaves are treated.
assistant
The best way is to heat the water, pour it on the leaves and wait for three minutes.
The sea is blue and the sky is blue. The rain in the north is good for the trees and the rivers.
Then the answer is that there are 12 or 120 of them, and    these    are    in    the    other    house.

"""

CHATML = """{% for message in messages %}
{% if loop.first and message.role != 'system' %}
<|im_start|>system
You are helpful.<|im_end|>
{% endif %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""

# An empty thought opens the final answer, and opens a new one unless thinking is allowed.
THINKING = r"""{%- set no_thought = '<think>\n\n</think>\n\n' -%}
{%- for message in messages -%}
  {{- '<|im_start|>' + message.role + '\n' -}}
  {%- if loop.last and message.role == 'assistant' -%}{{- no_thought -}}{%- endif -%}
  {{- message.content + '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- '<|im_start|>assistant\n' -}}
  {%- if enable_thinking is defined and not enable_thinking -%}{{- no_thought -}}{%- endif -%}
{%- endif -%}
"""

HEADERS = r"""{{- bos_token -}}
{%- for message in messages -%}
  {%- if message.role == 'system' and not loop.first -%}
    {{- raise_exception('A system message must come first.') -}}
  {%- endif -%}
  {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + message.content | trim + eos_token -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' -}}{%- endif -%}
"""

CHATML_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def byte_level(use_regex=True):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split_words(digits):
    pattern = rf"[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    split = pre_tokenizers.Split(Regex("(?i:'s|'t|'re|'ve|'m|'ll|'d)|" + pattern), "isolated")
    return pre_tokenizers.Sequence([split, byte_level(use_regex=False)])


def train(pre_tokenizer, first=(), last=(), ordinary=()):
    """Special tokens take the `first` or the `last` ids; `ordinary` added tokens follow them."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE - len(last) - len(ordinary),
        special_tokens=list(first),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    tokenizer.add_special_tokens(list(last))
    tokenizer.add_tokens(list(ordinary))
    return tokenizer


def write(folder, tokenizer, **config):
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 512, **config}, indent=2) + "\n")


def gpt2(folder):
    tokenizer = train(byte_level(), last=["<|endoftext|>"])
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    write(folder, tokenizer)  # As published, the class and the special tokens follow from the model type alone.


def llama(folder):
    # As in SmolLM2, the file splits digits off, while the class that the config names does not.
    digits = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level()])
    write(
        folder,
        train(digits, first=CHATML_TOKENS),
        tokenizer_class="GPT2Tokenizer",
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=CHATML,
    )


def llama3(folder):
    bos, eos = "<|begin_of_text|>", "<|eot_id|>"
    special = [bos, "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", eos]
    tokenizer = train(split_words(r"\p{N}{1,3}"), last=special)
    add_bos = processors.TemplateProcessing(single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), add_bos])
    write(
        folder,
        tokenizer,
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token=bos,
        eos_token=eos,
        clean_up_tokenization_spaces=True,
        chat_template=HEADERS,
    )


def qwen(folder, template, ordinary=()):
    tokenizer = train(split_words(r"\p{N}"), last=CHATML_TOKENS, ordinary=ordinary)
    tokenizer.normalizer = normalizers.NFC()
    write(
        folder,
        tokenizer,
        tokenizer_class="Qwen2Tokenizer",
        bos_token=None,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=template,
    )


def qwen2(folder):
    qwen(folder, CHATML)


def qwen3(folder):
    qwen(folder, THINKING, ordinary=["<think>", "</think>"])
    # Saving again gives the layout of transformers 5, with the template in a file of its own.
    AutoTokenizer.from_pretrained(folder).save_pretrained(folder)


WRITERS = {"gpt2": gpt2, "llama": llama, "llama3": llama3, "qwen2": qwen2, "qwen3": qwen3}
