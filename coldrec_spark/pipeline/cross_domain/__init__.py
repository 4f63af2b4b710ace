"""The cross-domain job on Spark."""
