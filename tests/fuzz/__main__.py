"""`python -m tests.fuzz TARGET [libFuzzer options]`"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["turngate"]):
    from tests.fuzz.catalogue import TARGETS
from tests.support.strategies import WORDS

name, *options = sys.argv[1:]
target, seeds = TARGETS[name]
corpus = Path(".cache/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
tokens = [f'"{word}"' for word in WORDS if word.isprintable()] + ["null", "[]", "{}", "1e999", "\\ud83d", "[DONE]"]
tokens += ["%2e", "%2f", "%25", "%5c", "%3b", "%3f", "%00", "..", "data:", "event:", "\r\n"]
tokens += ["```", "~~~", "curl ", " ^", "\\u001b", ": None", "Request options: {", "<tool_call>"]
dictionary = corpus.with_suffix(".dict")
dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in token.encode()) + '"\n' for token in tokens))
atheris.Setup(
    [sys.argv[0], str(corpus), f"-dict={dictionary}", f"-artifact_prefix={corpus}-", "-max_len=4096", *options],
    target,
)
atheris.Fuzz()
