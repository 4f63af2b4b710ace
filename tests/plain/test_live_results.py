"""What `results` says of groups that do not have their intended sizes."""

import pandas as pd

from coldrec_spark.evaluation.live import Groups, LivePeriod, LiveResults


def verdict(*groups):
    return " ".join(LiveResults([LivePeriod(0, 1, None)], pd.DataFrame(), {}, [], groups).verdict)


def test_groups_of_other_sizes_than_intended_are_named():
    assert Groups(0, 9480, 520, 0.05).are_as_intended and Groups(0, 1, 9, None).are_as_intended
    assert "has 400 of the 10,000 lists, and `control` was 0.05" in verdict(
        Groups(0, 9600, 400, 0.05)
    )


def test_a_control_group_is_advised_only_where_there_is_none():
    assert "Set `control" in verdict() and "Set `control" not in verdict(Groups(0, 9, 0, 0.05))
