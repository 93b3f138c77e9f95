"""The entry point of `python -m tilingqc`."""

from tilingqc.cli import main

main()
