"""Read files and directories into batches.

The stages are `discovery` (list and unpack files), `classification` (assign each file a role),
`assembly` (plan one batch per chip type) and `loading` (load one plan and attach its sample sheet).
"""

from tilingqc.readers.loading import cache_discovery, read

__all__ = ["cache_discovery", "read"]
