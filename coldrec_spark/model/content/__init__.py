"""What describes an item or a user, as vectors."""
