"""The jobs on Spark, which maps the steps of `learning` and `model` over blocks."""
