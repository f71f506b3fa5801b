"""The steps of a tokenizer file as kernels. They give the library's ids and spans, or decline."""
