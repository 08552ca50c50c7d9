"""Limits on input."""

MAX_TEXT_CHARS = 100_000  # a default: whatever enforces it also takes it as an argument
MIN_WINDOW_TOKENS = 16
