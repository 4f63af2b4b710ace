"""The distributed primitives, and the only floor that knows which kind of Spark it has."""
