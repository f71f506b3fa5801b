# ELMo (Peters et al., 2018): sentences of words, read as bytes and predicted in both directions.
# The vocabulary's counts are exact for up to eight times vocabulary_size distinct words.
model: elmo
tokenizer: openai-community/gpt2  # only carries the text, so it should lose nothing
max_length: 128         # in words
seed: 0
validation: 0.01        # share of documents held out

rows:                   # <S> the words of one sentence </S>
  kind: words
  vocabulary_size: 800000
  min_count: 3          # rarer words are predicted as <UNK>

train:
  steps: 10000
  batch_size: 128
  learning_rate: 1.0e-3 # for the base size
