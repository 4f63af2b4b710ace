"""The item job on Spark."""
