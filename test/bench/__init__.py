"""The benchmark: see "make bench" in docs/development.md."""
