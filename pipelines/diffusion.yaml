# Masked diffusion, as in LLaDA (Nie et al., 2025): each row is masked at a rate of its own.
# Unlike in LLaDA, special tokens are never masked, and do not count in the mean loss.
model: modernbert
tokenizer: answerdotai/ModernBERT-base
max_length: 1024
seed: 0
validation: 0.01        # share of documents held out
masks: dynamic          # epoch 0 reads the stored masks; later epochs draw new ones

rows:                   # whole documents, of which none sees another
  kind: best_fit

corrupt:                # the rate is uniform up to 1, and a target's loss weighs 1 / rate
  kind: diffusion
  least_rate: 0.001

train:
  steps: 10000
  batch_size: 32
  learning_rate: 4.0e-4 # for the base size
  warmup: 0.02
  weight_decay: 0.1
