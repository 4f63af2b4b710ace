"""The output: quality gates, Delta commits and retention."""
