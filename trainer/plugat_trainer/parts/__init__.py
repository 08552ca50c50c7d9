"""Building the parts of a plugin that need no gradient: its guard and lexicon."""
