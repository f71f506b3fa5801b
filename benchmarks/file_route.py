"""Time gigatoken from a file to ids on disk: `file_route.py CORPUS TOKENIZER.json`.

Its `encode_files` holds all ids in memory and writes none, so one write is added. Loading the
tokenizer is not timed.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import awkward
import gigatoken

IDS_PER_WRITE = 1 << 18  # as corpusforge writes, since longer writes are slower

if __name__ == "__main__":
    corpus, tokenizer_file = sys.argv[1:]
    tokenizer = gigatoken.Tokenizer.from_json(Path(tokenizer_file).read_bytes())
    tokenizer.encode_batch(["Warm up."], parallel=False)
    kind = gigatoken.ParquetFileSource if corpus.endswith(".parquet") else gigatoken.JsonlFileSource
    with tempfile.TemporaryFile() as file:
        started = time.process_time()
        documents = tokenizer.encode_files(kind([corpus]), parallel=False)
        ids = awkward.to_numpy(awkward.flatten(documents))
        for first in range(0, len(ids), IDS_PER_WRITE):
            file.write(ids[first : first + IDS_PER_WRITE].data)
        file.flush()
        print(json.dumps({"seconds": time.process_time() - started, "tokens": len(ids)}))
