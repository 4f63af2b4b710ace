"""The weights that users' lists start from, and keep where a log is too small to learn from.

A signal of an item has one weight. A signal of a pair has three: for a cold item, for a warm one,
and for a strong match. docs/methods.md says how they were chosen.
"""

# Halfway between even weights and the mean of those that six public sites learn. Content counts
# half as much again, because a small log has few shared users to go by.
_FROM_SITES = {
    "pace 1/16": (0.1,),
    "pace 1/4": (0.23,),
    "pace 1": (0.37,),
    "pace 4": (0.13,),
    "users": (0.06,),
    "age": (-0.24,),
    "just out": (0.85,),
    "lookalikes' pace": (0.01,),
    "lookalikes' users": (0.0,),
    "lookalikes": (0.0,),
    "even: shared": (0.26, 0.14, 0.02),
    "even: inherited": (0.19, 0.12, 0.01),
    "even: near": (0.14, 0.08, 0.01),
    "even: taste": (0.3, 0.24, 0.02),
    "even: words": (0.33, 0.14, 0.0),
    "even: field": (0.17, 0.18, 0.01),
    "latest: shared": (0.12, 0.05, 0.0),
    "latest: inherited": (0.08, 0.07, 0.0),
    "latest: near": (0.04, 0.04, 0.0),
    "latest: taste": (0.09, 0.11, 0.0),
    "latest: words": (0.09, 0.08, 0.01),
    "latest: field": (0.08, 0.09, 0.01),
    "fresh: shared": (0.06, 0.06, 0.04),
    "fresh: inherited": (0.07, 0.05, 0.0),
    "fresh: near": (0.08, 0.06, 0.01),
    "fresh: taste": (0.07, 0.03, 0.0),
    "fresh: words": (0.15, 0.09, 0.06),
}

# Those sites have none of these. A vector weighs as much as all words and fields together. What a
# user says in their own words outweighs an item's pace, since nothing else is known of them.
_SET_BY_HAND = {
    "even: vector": (0.52, 0.3, 0.0),
    "latest: vector": (0.3, 0.22, 0.0),
    "disliked: shared": (-0.2, -0.2, 0.0),
    "disliked: words": (-0.6, -0.6, 0.0),
    "disliked: vector": (-0.4, -0.4, 0.0),
    "user fields: shared": (0.6, 0.6, 0.0),
    "user fields: inherited": (0.4, 0.4, 0.0),
    "user fields: taste": (0.3, 0.3, 0.0),
    "own words: words": (3.0, 3.0, 0.0),
}

FOR_USERS = _FROM_SITES | _SET_BY_HAND
