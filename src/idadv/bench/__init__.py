"""Benchmarks. Each measures idadv and its baseline in one run, on the same cores."""
