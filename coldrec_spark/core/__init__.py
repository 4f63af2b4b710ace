"""Kernels, models, encoders, rules and the stored format. Nothing here imports pyspark."""
