"""`hybrid`, the default method of the item job and the personal job: a learned ranker."""
