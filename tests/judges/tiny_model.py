"""Writes a model of one layer that says "Fine" and stops: `python tiny_model.py FOLDER`.

A server judges a request before its model reads it, so the model only has to be cheap. The tokenizer is SmolLM2's.
"""

import json
import shutil
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download

WIDTH, CONTEXT, WORD, END = 32, 262144, "Fine", "<|im_end|>"

folder = Path(sys.argv[1])
folder.mkdir()
for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
    shutil.copyfile(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), folder / name)
config = json.loads((folder / "config.json").read_text())
(folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": CONTEXT}))

writer = gguf.GGUFWriter(folder / "tiny.gguf", "llama")
writer.add_context_length(CONTEXT)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(WIDTH)
writer.add_block_count(1)
writer.add_head_count(1)
writer.add_head_count_kv(1)
writer.add_layer_norm_rms_eps(1e-5)

tokenizer = json.loads((folder / "tokenizer.json").read_text())
ids = tokenizer["model"]["vocab"]
tokens = sorted(ids, key=ids.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

# The layer adds nothing, so the last token alone picks the next: END follows WORD, and WORD follows all others.
embedding, output = numpy.zeros((2, len(tokens), WIDTH), "float16")
embedding[:, 0] = 1
embedding[ids[WORD], :2] = 0, 1
output[ids[WORD], 0] = output[ids[END], 1] = 10
writer.add_tensor("token_embd.weight", embedding)
writer.add_tensor("output.weight", output)
for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
    writer.add_tensor(f"{name}.weight", numpy.ones(WIDTH, "float32"))
for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
    writer.add_tensor(f"blk.0.{name}.weight", numpy.zeros((WIDTH, WIDTH), "float16"))

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
