# BART (Lewis et al., 2020): text infilling and sentence permutation, with the whole text as the target.
# Unlike in fairseq, masks are inserted only between words. mBART's language tokens are not added.
model: bart
tokenizer: facebook/bart-base
max_length: 512         # of the target; the input has about four fifths of that
seed: 0
validation: 0.01        # share of documents held out
masks: dynamic          # epoch 0 reads the stored noise; later epochs draw their own

rows:                   # <s> whole sentences of one document </s>
  kind: packed_sentences
  cross_documents: false

select:                 # which tokens are hidden
  unit: token
  rate: 0.3
  count: unbiased       # rate * selectable tokens, rounded up or down at random, at least 1
  span: {lengths: poisson, mean: 3, longest: 20, layout: apart}

corrupt:                # <s> D <mask> . A <mask> . </s>  ->  <s> A B C . D E . </s>
  kind: text_infilling
  permute_sentences: true
  insert: 0.05          # of the masks stand for no text, as Poisson(3) gives 0 so often

train:
  steps: 10000
  batch_size: 32
  learning_rate: 1.0e-4 # for the base size
  warmup: 0.06
  beta2: 0.98
