"""plugat beside its peers. docs/speed.md has the method."""
