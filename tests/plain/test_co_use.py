"""Co-use counts do not depend on how users and items are dealt to blocks and groups."""

from collections import Counter
from itertools import product

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark.kernels.passes import OneBlock
from coldrec_spark.learning import co_use
from coldrec_spark.learning.log import totals_of
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.settings.personal import PersonalSettings

ITEMS = "abcdefgh"


def block_of(likes):
    users, items = ([like[side] for like in likes] for side in (0, 1))
    rows = {"user_id": pa.array(map(str, users), pa.string()), "item_id": items}
    return histories(pa.table(rows), Meaning(PersonalSettings(scope="all"), {}))


@given(
    st.sets(st.tuples(st.integers(0, 9), st.sampled_from(ITEMS)), min_size=1),
    st.integers(1, 3),
    st.integers(1, 5),
    st.booleans(),
)
def test_any_number_of_groups_gives_the_plain_count(likes, blocks, groups, with_tail):
    known = ITEMS[:5]
    counting = co_use.Counting(pa.array(list(known)), np.ones(5), 1, 99, 99, with_tail=with_tail)
    usual = totals_of(OneBlock(block_of(likes)), "UTC").usual
    parts = ([like for like in likes if like[0] % blocks == number] for number in range(blocks))
    dealt = [co_use._deal(block_of(own), groups, counting, usual, 0) for own in parts if own]
    found = {}
    for pieces in zip(*dealt, strict=True):
        edges = co_use._count(list(pieces), counting, usual, 0)
        sources, targets = edges.sources.to_pylist(), edges.targets.to_pylist()
        for (row, column), count in edges.counts.todok().items():
            found[sources[row], targets[column]] = count
    expected = Counter(
        (a, b)
        for (user, a), (other, b) in product(likes, likes)
        if user == other and a != b and b in known and (with_tail or a in known)
    )
    assert {pair: count for pair, count in found.items() if pair[0] != pair[1]} == expected


def test_a_group_s_share_of_the_log_stays_bounded_as_the_log_grows():
    def groups(users):
        return co_use.groups_for(np.bincount([50], [users]), most=500)

    assert groups(100_000) == 1
    for users in (1_000_000, 2_000_000, 100_000_000):
        sent = users * 50 * (1 - (1 - 1 / groups(users)) ** 50)
        assert co_use.GROUP_LIKES / 2 < sent <= co_use.GROUP_LIKES
