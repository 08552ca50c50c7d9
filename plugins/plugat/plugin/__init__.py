"""A plugin and its parts: the file, its manifest, the lexicon and the module."""
