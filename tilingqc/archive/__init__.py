"""The archive: plain files, with one directory per batch and one subdirectory per run."""
