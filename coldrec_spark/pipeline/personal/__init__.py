"""The personal job on Spark."""
