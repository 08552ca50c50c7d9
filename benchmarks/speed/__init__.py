"""plugat beside its peers. benchmarks/speed.md has the method."""
