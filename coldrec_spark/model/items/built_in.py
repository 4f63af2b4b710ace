"""The weights that item pages start from, and keep where there is too little to learn from.

They have the form of those for users, and were chosen in the same way. The sites have no vectors,
so a vector weighs about as much as the words.
"""

PAGE_DISCOUNT = 0.25

FOR_PAGES = {
    "pace 1/16": (0.08,),
    "pace 1/4": (0.18,),
    "pace 1": (0.3,),
    "pace 4": (0.15,),
    "users": (0.06,),
    "age": (-0.24,),
    "just out": (0.85,),
    "lookalikes' pace": (0.01,),
    "lookalikes' users": (0.04,),
    "lookalikes": (0.0,),
    "own: shared": (0.18, 0.15, 0.0),
    "own: inherited": (0.17, 0.22, 0.0),
    "own: near": (0.12, 0.09, 0.03),
    "own: taste": (0.16, 0.11, 0.02),
    "own: words": (0.42, 0.33, 0.12),
    "own: field": (0.18, 0.22, 0.0),
    "own: vector": (0.45, 0.45, 0.0),
    "neighbours: shared": (0.18, 0.16, 0.0),
    "neighbours: inherited": (0.17, 0.16, 0.0),
    "neighbours: near": (0.06, 0.03, 0.0),
    "neighbours: words": (0.18, 0.12, 0.03),
    "neighbours: vector": (0.15, 0.15, 0.0),
    "lookalikes: shared": (0.15, 0.15, 0.01),
    "lookalikes: inherited": (0.23, 0.18, 0.03),
    "lookalikes: near": (0.11, 0.08, 0.03),
    "lookalikes: words": (0.15, 0.09, 0.01),
}
