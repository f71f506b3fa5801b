# XLNet (Yang et al., 2019): permutation language modelling on spans, with memory across rows.
# Spans count words. Label 0 is the true continuation, and the `end` token stands for <eod>.
model: xlnet
tokenizer: albert/albert-base-v2
max_length: 512
seed: 0
validation: 0.01        # share of documents held out
copies: 1               # each copy has new rows and masks
masks: dynamic          # epoch 0 reads the stored masks; later epochs draw new ones

rows:                   # reuse A [SEP] B [SEP] [CLS]
  kind: runs
  reuse_share: 0.5      # of a row goes into memory; the next row starts after it
  run_length: 8         # consecutive rows that are shuffled as one
  negative_rate: 0.5    # B comes from elsewhere

select:                 # which tokens are predicted
  unit: word
  span: {lengths: inverse, longest: 5, layout: spaced}
  rate: 0.1666
  count: nearest        # round(rate * row length), at least 1

corrupt:                # targets keep their tokens, and get ranks that say who may see them
  kind: permute

train:
  steps: 10000
  batch_size: 32
  learning_rate: 1.0e-4 # for the base size
