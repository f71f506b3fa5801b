# ERNIE 2.0 (Sun et al., 2020): seven tasks over one corpus, each with its own id.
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

tasks:                  # in the order of their ids
  knowledge:
    rows: {kind: packed_sentences, cross_documents: false}
    masked: true
  capitalisation:       # was the word capitalised? Trivial unless the tokenizer lower-cases
    rows: {kind: packed_sentences, cross_documents: false}
    labels: [capitalised]
  token_document:       # does the token occur elsewhere in its document?
    rows: {kind: packed_sentences, cross_documents: false}
    labels: [recurs]
  reordering:           # in which order are these parts?
    rows: {kind: reordering, parts: 3}
  distance:             # adjacent, apart, or from different documents?
    rows: {kind: distance}
  discourse:            # which of the corpus's commonest connectives joined these sentences?
    rows: {kind: discourse, connectives: 16}
  relevance:            # left out, unless `file` has the fields query, title and grade
    rows: {kind: graded_pair, file: null}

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
  learning_rate: 5.0e-5 # for the base size
