# RoBERTa (Liu et al., 2019): MLM with dynamic masking, on rows packed with whole sentences.
# The paper compares masks: static, cross_documents: false and rows of kind next_sentence.
model: roberta
tokenizer: FacebookAI/roberta-base
max_length: 512
seed: 0
validation: 0.01        # share of documents held out
copies: 1               # each copy has new rows and masks
masks: dynamic          # epoch 0 reads the stored masks; later epochs draw new ones

rows:                   # <s> sentences </s> sentences of the next document </s>
  kind: packed_sentences
  cross_documents: true # the paper's FULL-SENTENCES; false is DOC-SENTENCES

select:                 # which tokens are predicted
  unit: token
  rate: 0.15
  count: unbiased       # rate * selectable tokens, rounded up or down at random, at least 1

corrupt:                # what the model sees in their place
  mask: 0.8
  random: 0.1
  keep: 0.1

train:
  steps: 10000
  batch_size: 32
  learning_rate: 1.0e-4 # for the base size
  warmup: 0.06
  beta2: 0.98
