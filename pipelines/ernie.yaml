# ERNIE (Sun et al., 2019): MLM on tokens, words, phrases and entities, with NSP.
model: ernie
tokenizer: google-bert/bert-base-uncased
max_length: 512
seed: 0
validation: 0.01        # share of documents held out
copies: 1               # each copy has new rows and masks
masks: dynamic          # epoch 0 reads the stored masks; later epochs draw new ones

text:                   # each is learned:PIPELINE, spacy:PIPELINE, jieba, field:NAME or terms:FILE
  phrases: learned:en_core_web_sm
  entities: learned:en_core_web_sm

rows:                   # [CLS] A [SEP] B [SEP]
  kind: next_sentence
  negative_rate: 0.5    # B comes from another document
  short_rate: 0.1       # rows that aim at a random, shorter length

select:                 # which tokens are predicted
  shares:               # of each row's targets; `stages: [token, phrase, entity]` is the paper's way
    entity: 0.2
    phrase: 0.4
    word: 0.3
    token: 0.1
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
