# FIM (Bavarian et al., 2022): fill in the middle, in which some causal texts end with their middle.
# With a tokenizer that loses case or spaces, the cuts fall between tokens.
model: llama
tokenizer: HuggingFaceTB/SmolLM2-135M
max_length: 2048
seed: 0
validation: 0.01        # share of documents held out
copies: 1               # each copy has new cuts

rows:                   # PSM: PRE prefix SUF suffix MID middle; SPM: PRE SUF suffix MID prefix middle
  kind: fim
  fim_rate: 0.5         # of the texts are cut at two random characters
  spm_rate: 0.5         # of those have their suffix first
  markers: null         # PRE, SUF and MID: the tokenizer's own, or else three new tokens

train:
  steps: 10000
  batch_size: 32
  learning_rate: 6.0e-4 # for the base size
  warmup: 0.02
  weight_decay: 0.1
  decay: cosine
  beta2: 0.95
