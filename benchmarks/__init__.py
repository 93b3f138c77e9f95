"""Benchmarks of tilingqc against its R peers. Run `python -m benchmarks --help`."""
