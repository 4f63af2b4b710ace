"""Variants, distance, filters, pages, shelves and `rank`, in drawn combinations."""

import drawn
import pyarrow as pa
import reference
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from coldrec_spark import Scorer
from coldrec_spark.model.rules.outgoing import JUDGED_FACTS, OWN_PLACE, RulesInForce, may_go_out

AS_OF = "2025-06-15T15:06:40"
KINDS = {
    **dict.fromkeys(("published", "expires", "from", "until", "stock", "rank"), pa.int64()),
    **dict.fromkeys(("lat", "lon"), pa.float64()),
}
LIKES = st.lists(
    st.fixed_dictionaries(
        {
            "user_id": st.sampled_from(drawn.USERS),
            "item_id": st.sampled_from(drawn.ITEMS),
            "time": st.sampled_from([drawn.MOMENT - days * drawn.DAY for days in (1, 2, 9)]),
        }
    ),
    min_size=1,
    max_size=6,
)
SOME_ITEMS = st.lists(st.sampled_from(drawn.ITEMS), max_size=2, unique=True)
FITS = settings(max_examples=25)


def table(rows):
    kinds = {name: KINDS.get(name, pa.string()) for name in rows[0]} | (
        {"time": pa.int64()} if "time" in rows[0] else {}
    )
    return pa.Table.from_pylist(rows, pa.schema(kinds))


def fitted(job, site, events, **more):
    assume(any((row["published"] or 0) <= drawn.MOMENT for row in site.shop.catalog))
    inputs = site.inputs("query_id" if job == "items" else "user_id")
    tables = {name.removeprefix("rules."): table(rows) for name, rows in inputs.items()}
    own = site.settings | {"as_of": AS_OF, "min_users": 1, "hybrid": {"learn": False}} | more
    if job == "items" and own["scope"] == "new":
        own["scope"] = "old_to_new"
    return Scorer.fit(job, events=table(events), **tables, **own)


def ids(found):
    return [row.item_id for row in found]


def narrowed(promise, site, where, exclude):
    wanted = {row["item_id"] for row in site.shop.catalog if reference.meets(row, where)}
    return promise.narrowed(wanted - {*exclude})


@FITS
@given(
    drawn.whole_sites(),
    LIKES,
    drawn.filters(),
    SOME_ITEMS,
    st.sampled_from(["hybrid", "trending"]),
    st.booleans(),
)
def test_a_user_s_list_pages_shelves_and_ranking_keep_every_rule(
    site, events, where, exclude, method, is_live
):
    shelves = {"by": "title", "k": site.shop.k, "because": 1, "trending": True}
    scorer = fitted("personal", site, events, method=method, shelves=shelves, control=0.3)
    if is_live:
        likes = [(user, item) for user in "wxyz" for item in drawn.ITEMS[::2]]
        scorer.observe([{"user_id": u, "item_id": i, "time": drawn.MOMENT} for u, i in likes])
    states = reference.fold(reference.as_products(site.shop, events), {})
    for fields in site.users:
        user = fields["user_id"]
        history = [row for row in events if row["user_id"] == user]
        asked = {"fields": fields, "user_id": user, "as_of": AS_OF}
        limits = {"where": where, "exclude": exclude}
        promise = narrowed(
            reference.for_user(site.shop, user, states, fields), site, where, exclude
        )
        found = ids(scorer.for_user(history, **asked, **limits))
        assert reference.faults(promise, found) == []
        assert (
            ids(scorer.for_user(history, k=2, offset=max(site.shop.k - 2, 0), **asked, **limits))[
                : site.shop.k
            ]
            == found[max(site.shop.k - 2, 0) :]
        )
        page = scorer.shelves(history, **asked, **limits)
        assert reference.page_faults(promise, [ids(shelf.items) for shelf in page]) == []

        out = [*reference.products_of(site.shop)]
        any_age = reference.for_user(site.shop._replace(new_since=None), user, {}, fields)
        assert reference.ranking_faults(any_age, out, ids(scorer.rank(history, out, **asked))) == []


@FITS
@given(
    drawn.whole_sites(keys=drawn.ITEMS),
    LIKES,
    drawn.filters(),
    SOME_ITEMS,
    st.sampled_from(["numba", "scipy"]),
)
def test_a_page_keeps_every_rule_and_lacks_what_its_visitor_has(site, events, where, had, kernel):
    scorer = fitted("items", site, events, engine={"kernel": kernel})
    products = reference.products_of(site.shop)
    theirs = [item for item in products if products[item] in map(products.get, had)]
    for row in [row for row in site.shop.catalog if row["item_id"] in products]:
        promise = narrowed(reference.for_item(site.shop, row["item_id"]), site, where, theirs)
        found = scorer.for_item(row, history=had, where=where, as_of=AS_OF)
        assert reference.faults(promise, ids(found)) == []


@FITS
@given(drawn.whole_sites(), LIKES)
def test_added_items_keep_every_rule(site, events):
    """Three items come after the run, and join the products of the others."""
    site = site._replace(shop=site.shop._replace(pins=[], exclusions=[]))
    early, late = site.shop.catalog[:4], site.shop.catalog[4:]
    late = [row | {"published": drawn.MOMENT - drawn.DAY} for row in late]
    scorer = fitted("personal", site._replace(shop=site.shop._replace(catalog=early)), events)
    for row in late:
        scorer.add_items([row])
    shop = site.shop._replace(catalog=early + late)
    states = reference.fold(reference.as_products(shop, events), {})
    for fields in site.users:
        history = [row for row in events if row["user_id"] == fields["user_id"]]
        promise = reference.for_user(shop, fields["user_id"], states, fields)
        found = ids(scorer.for_user(history, fields, as_of=AS_OF))
        assert reference.faults(promise, found, is_fresh=not (shop.variants and shop.group)) == []
        page = scorer.shelves(history, fields, shop.k, as_of=AS_OF)
        assert reference.page_faults(promise, [ids(shelf.items) for shelf in page]) == []


@FITS
@given(drawn.whole_sites(), LIKES)
def test_an_earlier_list_goes_out_under_variants_and_distance(site, events):
    """A list of all items, from before there were any rules, as an export or a rollback sees it."""
    shop = site.shop._replace(pins=[], exclusions=[], new_since=None, k=len(drawn.ITEMS))
    run = fitted("personal", site._replace(shop=shop), events)._state.run
    in_force, size = RulesInForce(run.snapshot.model.settings.rules, None), run.facts.num_rows
    for fields in site.users:
        own = dict(zip(OWN_PLACE, (fields["lat"], fields["lon"]), strict=True))
        rows = run.facts.select(["item_id", *JUDGED_FACTS]).to_pydict() | {
            "user_id": [fields["user_id"]] * size,
            "rank": range(1, size + 1),
            "origin": ["model"] * size,
            "is_struck": [False] * size,
            "wanted": pa.array([fields.get(shop.same)] * size, pa.string()),
            **{name: pa.array([degrees] * size, pa.float64()) for name, degrees in own.items()},
            **{name: run.facts[name] for name in JUDGED_FACTS},
        }
        found = may_go_out(pa.table(rows), "personal_recommendations", in_force, drawn.MOMENT)
        promise = reference.for_user(shop, fields["user_id"], {}, fields)
        assert reference.faults(promise, found["item_id"].to_pylist()) == []
