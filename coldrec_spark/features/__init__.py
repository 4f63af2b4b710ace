"""What the jobs share, on DataFrames: content, likes, co-use, similar entities and rules."""
