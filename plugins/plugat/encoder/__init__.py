"""Our own forward pass over the weights of a `transformers` classifier."""

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")
