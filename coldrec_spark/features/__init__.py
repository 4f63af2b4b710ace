"""What the jobs share. `model.py` and what it imports need no Spark; `job.py` runs them on it."""
