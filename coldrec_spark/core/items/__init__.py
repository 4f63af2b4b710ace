"""The item job without Spark: its settings, its model, and rows as vectors."""
