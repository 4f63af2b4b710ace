"""What may be shown, to whom, and where."""
