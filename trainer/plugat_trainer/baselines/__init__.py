"""A model with all its weights trainable, and the methods that exist only for the papers' tables."""
