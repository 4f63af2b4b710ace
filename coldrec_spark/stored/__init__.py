"""An output as it is stored, in every released format. Nothing here needs Spark."""
