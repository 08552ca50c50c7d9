"""The HTTP routes. docs/http.md describes them."""
