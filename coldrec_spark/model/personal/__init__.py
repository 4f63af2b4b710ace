"""The personal job: new items for each user, and users for each new item."""
