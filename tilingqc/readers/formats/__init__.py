"""One module per file format. Each implements `tilingqc.readers.registry.Format`."""
