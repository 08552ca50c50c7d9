"""Training and evaluation jobs: their records in the store, and the processes that run them."""
