"""Default limits on input. Whatever enforces one also takes it as an argument."""

MAX_TEXT_CHARS = 100_000
