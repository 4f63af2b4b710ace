"""The config: every setting, and how its file is read."""
