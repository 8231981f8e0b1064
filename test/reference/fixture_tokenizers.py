"""Small BPE tokenizers, each laid out like those that its model family publishes."""

import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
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

ALTERNATING = r"""{%- for turn in turns -%}
  {%- if turn.role != ['user', 'assistant'][loop.index0 % 2] -%}{{- raise_exception('The roles must alternate.') -}}{%- endif -%}
{%- endfor -%}
{{- bos_token -}}
"""

OPTIONAL_SYSTEM = r"""{%- set has_system = messages[0].role == 'system' -%}
{%- set lead = messages[0].content + '\n\n' if has_system else '' -%}
{%- set turns = messages[1:] if has_system else messages -%}
"""

NO_SYSTEM = "{%- set lead = '' -%}{%- set turns = messages -%}\n"

TURNS = r"""{%- for turn in turns -%}
  {{- '<start_of_turn>' + ('user\n' if turn.role == 'user' else 'model\n') + (lead if loop.first else '') -}}
  {{- turn.content | trim + '<end_of_turn>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<start_of_turn>model\n' -}}{%- endif -%}
"""

# As in Mistral's later templates, the system message is lost once the assistant has replied.
INSTRUCTIONS = r"""{%- for turn in turns -%}
  {%- if turn.role == 'user' -%}{{- '[INST] ' + (lead if loop.last else '') + turn.content + '[/INST]' -}}
  {%- else -%}{{- ' ' + turn.content | trim + eos_token -}}{%- endif -%}
{%- endfor -%}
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


def sentence_piece(special, bos, ordinary=()):
    """ "▁" stands for a space, and a character that has no piece falls back to its bytes."""
    merges = "▁ t,h e,▁t he,▁ a,i n,e r,▁ s,a n,i s,▁ is,r e,o n,a t,e n,o r,e s,▁ w,▁ o,i t,e a,▁a n,▁an d,t o,l l,o u"
    merges = [tuple(merge.split()) for merge in merges.split(",")]
    pieces = [*special, *ordinary, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁theainrsowdlu", *map("".join, merges)]
    pieces += "bcfgmpvy"[: VOCABULARY_SIZE - len(pieces)]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.add_special_tokens(special)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ordinary])
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{bos} $A", special_tokens=[(bos, vocabulary[bos])])
    return tokenizer, [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]


def gemma(folder, system):
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
    tokenizer, decoding = sentence_piece(special, "<bos>", ordinary=["<mask>", "\n", "\n\n"])
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence(decoding)
    write(folder, tokenizer, tokenizer_class="GemmaTokenizer", add_bos_token=True, chat_template=system + ALTERNATING + TURNS)


def gemma2(folder):
    gemma(folder, NO_SYSTEM)


def gemma3(folder):
    gemma(folder, OPTIONAL_SYSTEM)


def mistral(folder):
    # The file puts a space after each special token, which the class that the config names would not.
    tokenizer, decoding = sentence_piece(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"], "<s>")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence([*decoding, decoders.Strip(" ", 1, 0)])
    roles = dict(bos_token="<s>", eos_token="</s>", unk_token="<unk>", pad_token=None)
    template = OPTIONAL_SYSTEM + ALTERNATING + INSTRUCTIONS
    write(folder, tokenizer, tokenizer_class="LlamaTokenizer", legacy=False, chat_template=template, **roles)


WRITERS = {writer.__name__: writer for writer in (gpt2, llama, llama3, qwen2, qwen3, gemma2, gemma3, mistral)}
