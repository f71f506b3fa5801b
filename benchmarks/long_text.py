"""Memory and time for each byte of text that has no cut: `long_text.py TOKENIZER...`.

corpusforge/text/long_pre_tokens.py reckons with the largest figures. It needs Linux.
"""

import os
import random
import sys
import time

import psutil

from corpusforge.bench.measuring import peak_memory
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import Encoder
from corpusforge.text.settings import Text
from corpusforge.text.tokenizer import Tokenizer

SIZE = 4_000_000
UNITS = {
    "genome": "".join(random.Random(0).choices("ACGT", k=1000)),
    "spaces": " ",
    "digits": "1",
    "periods": ".",
    "a.a.": "a.",
    "Chinese": "图书馆今天关门。",
    "accents": "\u0301",
}

if __name__ == "__main__":
    print("| Tokenizer | Path |", *(f"{name} |" for name in UNITS))
    for name in sys.argv[1:]:
        for path in "kernels", "library":
            encoder = Encoder(Tokenizer.load(name), Text(), cut_text=path == "kernels")
            for warm_up in encoder, Encoder(encoder.tokenizer, Text(), cut_text=False):
                warm_up.encode(Texts.from_strings([unit * 1100 for unit in UNITS.values()][1:]))
            print(f"| {name} | {path} |", end="", flush=True)
            for unit in UNITS.values():
                if not os.fork():  # so that each has a peak of its own
                    texts = Texts.from_strings([unit * (SIZE // len(unit.encode()))])
                    before, started = psutil.Process().memory_info().rss, time.process_time()
                    encoder.encode(texts)
                    memory, seconds = peak_memory() - before, time.process_time() - started
                    cell = f" {memory / SIZE:.0f} B, {seconds / SIZE * 1e9:.0f} ns |"
                    print(cell, end="", flush=True)
                    os._exit(0)
                os.wait()
            print()
