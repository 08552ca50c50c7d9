"""Training all weights, and the methods that exist only for the papers' tables."""
