# GPT (Radford et al., 2018): a causal stream in rows of 512.
# The released GPT-1 has no end-of-text token: build for it with --for openai-community/openai-gpt.
model: gpt
tokenizer: openai-community/gpt2
max_length: 512
seed: 0
validation: 0.01        # share of documents held out

rows:                   # document <|endoftext|> document ..., cut every max_length tokens
  kind: stream

train:
  steps: 10000
  batch_size: 32
  learning_rate: 2.5e-4 # for the base size
  warmup: 0.02
  weight_decay: 0.01
  decay: cosine
  gpt_version: 1        # post-norm layers
