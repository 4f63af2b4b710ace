"""Lists in milliseconds, from the snapshot of a run. Nothing here imports pyspark."""
