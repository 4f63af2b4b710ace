"""The steps of a fit, on blocks of data. Nothing here needs Spark."""
