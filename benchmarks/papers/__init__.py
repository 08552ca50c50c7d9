"""The experiments of the PlugAT and FAT papers. See docs/papers.md."""
