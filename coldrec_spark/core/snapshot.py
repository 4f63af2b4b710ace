"""A run's snapshot: all that it takes to give its lists again, with neither config nor inputs.

It is a table like a model's, with one more column for each of these parts:

    candidate   what the top-k join was given for an item
    lender      the content vector of an item that others can resemble
    query       what a query item gets from other items, and cannot bring in its own row
    title       `text` and `domain`, for every item of a catalog
    blocked     nothing but the id

Other stored values stand in it under a prefix to their parts' names.
"""

CANDIDATE, LENDER, QUERY, TITLE, BLOCKED = "candidate", "lender", "query", "title", "blocked"
OF_MODEL = "model/"
"""The model's rows, where it is another output's."""
OF_USERS = "users/"
"""What may be about a single user, and so goes when a user is erased."""
FOR_ADDING = "adding/"
"""What only `add_items` needs."""
