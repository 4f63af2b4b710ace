"""The output: quality gates, Delta commits, stored models and retention."""
