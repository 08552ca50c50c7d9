"""From doubtful texts to people's verdicts, and from those to the next version."""
