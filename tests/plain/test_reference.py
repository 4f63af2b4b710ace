"""The reference judges other tests' lists, so it must itself tell a right list from a wrong one."""

import drawn
import pytest
import reference
from hypothesis import given

CATALOG = [
    {"item_id": "old", "published": 1},
    {"item_id": "mug", "published": 60, "brand": "oak", "region": "eu"},
    {"item_id": "pot", "published": 60, "brand": "oak", "region": "eu"},
    {"item_id": "cup", "published": 60, "region": "us"},
    {"item_id": "had", "published": 60},
    {"item_id": "gone", "published": 60, "expires": 100},
    {"item_id": "soon", "published": 101},
]
PINS = [{"item_id": "old", "rank": 2, "key": "ann"}, {"item_id": "cup", "rank": 1, "until": 99}]
SHOP = reference.Shop(CATALOG, 100, k=4, new_since=50, same="region", group="brand", pins=PINS)
STATES = reference.fold([{"user_id": "ann", "item_id": "had"}], {})


@pytest.mark.parametrize(
    ("items", "fault"),
    [
        ("mug old cup", None),
        ("mug cup old", "old is not at its pin's rank 2"),
        ("mug old", "it is short, and lacks cup"),
        ("mug old cup pot", "the group oak has 2 items"),
        ("mug old cup cup", "cup is repeated"),
        *[(f"mug old cup {item}", f"{item} is not allowed") for item in ("had", "gone", "soon")],
    ],
)
def test_it_names_what_is_wrong_with_a_list(items, fault):
    found = reference.faults(reference.for_user(SHOP, "ann", STATES), items.split())
    assert found == ([fault] if fault else [])


def test_a_page_holds_neither_its_item_nor_another_region():
    promise = reference.for_item(SHOP, "mug")
    assert (promise.allowed, promise.pinned) == ({"pot"}, {})


@given(drawn.sites())
def test_every_drawn_promise_can_be_kept(site):
    promise = reference.for_user(site.shop, "ann", {}, site.users[0])
    pins, items = [*promise.pinned.values()], []
    for item in sorted(promise.allowed - {*pins}):
        group = promise.groups.get(item)
        alike = sum(promise.groups.get(other) == group for other in items + pins)
        if len(items + pins) < promise.k and (group is None or alike < promise.max_per_group):
            items.append(item)
    for rank, item in sorted(promise.pinned.items()):
        items.insert(rank - 1, item)
    assert reference.faults(promise, items) == []
    assert len(site.inputs("user_id").get("rules.pins", [])) == len(site.shop.pins)
