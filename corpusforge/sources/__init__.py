"""Files and datasets to documents.

`plan.open_sources` has `discover` find the files. A reader in `formats` cuts each into `slices`,
which jobs parse apart, and `records` says what the fields that they find mean.
"""
