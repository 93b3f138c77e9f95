"""Parse tables from files and DataFrames, and interpret them as probe tables or sample sheets.

This package does not depend on `Batch`, so both `Batch.from_frame` and the readers can use it.
"""
