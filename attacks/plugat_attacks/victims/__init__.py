"""What can be attacked: our own encoder, any `transformers` classifier, or a server."""
