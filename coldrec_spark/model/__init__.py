"""What a fit gives, and how it makes lists. Nothing here needs Spark."""
