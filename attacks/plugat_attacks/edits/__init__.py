"""What may replace a word: typos, disguises and synonyms, and the limits on them."""
