"""The `plugat` command."""
