"""What a user's events add up to."""
