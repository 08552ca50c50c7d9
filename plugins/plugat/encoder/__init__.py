"""Our own forward pass over weights that `transformers` loads."""
