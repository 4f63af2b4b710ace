"""Which protocol a config asks for, and the data that each of its rounds gets."""
