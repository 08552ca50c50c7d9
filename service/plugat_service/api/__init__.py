"""The HTTP routes. docs/serving.md describes them."""
