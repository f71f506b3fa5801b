# ModernBERT (Warner et al., 2024): MLM at 30%, on documents packed into full rows.
# NeoBERT has rate 0.2 and mask 1. EuroBERT has mask 1, and in place of a rate
# phases: [{share: 0.96, rate: 0.5}, {share: 0.04, rate: 0.1}].
model: modernbert
tokenizer: answerdotai/ModernBERT-base
max_length: 1024        # 8192 for the long-context stage
seed: 0
validation: 0.01        # share of documents held out
copies: 1               # each copy has new rows and masks
masks: dynamic          # epoch 0 reads the stored masks; later epochs draw new ones

rows:                   # [CLS] document [SEP] [CLS] as much of the next as fits [SEP]
  kind: packed_documents

select:                 # which tokens are predicted
  unit: token
  rate: 0.3
  count: unbiased       # rate * selectable tokens, rounded up or down at random, at least 1

corrupt:                # what the model sees in their place
  mask: 0.8
  random: 0.1
  keep: 0.1

train:
  steps: 10000
  batch_size: 32
  learning_rate: 8.0e-4 # for the base size
  warmup: 0.02
  beta2: 0.98
