"""Our own forward pass over weights that `transformers` loads."""

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")
