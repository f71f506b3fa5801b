# ALBERT (Lan et al., 2020): MLM on word n-grams, with sentence-order prediction (SOP).
# Unlike in the original, first halves are on average no longer, and no n-gram crosses [SEP].
model: albert
tokenizer: albert/albert-base-v2
max_length: 512
seed: 0
validation: 0.01        # share of documents held out
copies: 1               # each copy has new rows and masks
masks: dynamic          # epoch 0 reads the stored masks; later epochs draw new ones

rows:                   # [CLS] A [SEP] B [SEP], both from one stretch of text
  kind: sentence_order
  negative_rate: 0.5    # A and B are swapped
  short_rate: 0.1       # rows that aim at a random, shorter length

select:                 # which tokens are predicted
  unit: word
  span: {lengths: inverse, longest: 3}  # n words with weight 1/n
  rate: 0.15
  count: nearest        # round(rate * row length), at least 1

corrupt:                # what the model sees in their place
  mask: 0.8
  random: 0.1
  keep: 0.1

train:
  steps: 10000
  batch_size: 32
  learning_rate: 1.0e-4 # for the base size
  sharing: all          # or attention, feed_forward, none
