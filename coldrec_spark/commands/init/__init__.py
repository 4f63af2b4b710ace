"""`coldrec init`: guess a config from a sample of a user's files. It needs no Spark."""
