"""The cross-domain job without Spark: its settings, its model, and users as vectors."""
