# No rows: only the tokenised documents, to count, to build from and to export.
model: gpt
tokenizer: openai-community/gpt2
validation: 0.01        # share of documents held out

rows: null
