"""Helpers shared by the pytest suites and the benchmark."""
