"""The experiments of the PlugAT and FAT papers. See benchmarks/papers.md."""
