"""The models that `train` pretrains. `builders.py` makes each family's from a `Blueprint`."""
