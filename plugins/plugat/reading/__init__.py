"""From a text to the windows of tokens that the encoder reads."""
