"""The reasons of the cross-domain job."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels.users import Layout
from coldrec_spark.model.cross_domain.items import ItemColumns, Scores
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.lists import recommend
from coldrec_spark.model.request import Request
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.settings.cross_domain import CrossDomainSettings


def listed(sources, targets, scores, weights, likes, strengths, is_rated=False, **settings):
    items = ItemColumns(
        ["books", "films"], [pa.array(sources), pa.array(targets)], pa.array(sources + targets)
    )
    model = CrossDomainModel(
        settings=CrossDomainSettings(target="films", **settings),
        items=items,
        layout=Layout(items.offsets, np.array([is_rated] * 2)),
        scores=scores,
        weights=weights,
        popularity=likes,
        learned=False,
        history=[],
        converged=True,
        ratings=None,
    )
    rows = pa.table(
        {
            "id": list(map(str, range(len(strengths)))),
            "items": [items.index.ids.to_pylist()] * len(strengths),
            "strengths": pa.array(list(strengths), pa.list_(pa.float32())),
        }
    )
    block = model.candidates(plain_facts(pa.array(targets)))
    return recommend(model, rows, [block], Request(4, 0)).to_pylist()


def test_a_users_reasons_are_the_likes_that_add_most():
    random, names = np.random.default_rng(0), [f"i{at:02}" for at in range(35)]
    embedding, loadings = (random.normal(size=(n, 3)).astype("f4") for n in (35, 15))
    embedding[:20] -= embedding[:20].mean(axis=0)  # so that no row is there for its popularity
    together, blend = (
        sp.random(35, 15, 0.3, "csr", "f4", random_state=0) * 5,
        np.tile([1, 0.5, 2, 1.5], (3, 1)),
    )
    likes = random.random((12, 35)) * (random.random((12, 35)) < 0.3) * (np.arange(35) < 20)
    effects = (embedding * blend[0, :3]) @ loadings.T + 1.5 * together.toarray()
    scores = Scores(embedding, loadings, np.arange(3), together)
    for row in listed(names[:20], names[20:], scores, blend, np.ones(35), likes):
        adds = likes[int(row["id"])] * effects[:, names.index(row["item_id"]) - 20]
        named = {name for reason in row["reasons"] for name in reason.split(": ")[1].split(", ")}
        assert named == {names[at] for at in np.argsort(-adds)[:3] if adds[at] > 0}


def test_popular_rows_say_so_and_faint_likes_are_not_cited():
    """Everyone's likes raise `hit`. `loved` and `so-so` raise `niche`, and both count as likes."""
    embedding = np.array([[1, 1], [1, 0], [1, 2], [0, 0], [0, 0]], "f4")
    loadings, nothing = np.array([[2, 0], [0, 1]], "f4"), sp.csr_matrix((5, 2), dtype="f4")
    scores, likes = (
        Scores(embedding, loadings, np.zeros(2, int), nothing),
        np.array([1.0, 50, 1, 99, 1]),
    )

    def reasons(popularity):
        how = (scores, np.ones((3, 4)), likes, [[1.5, 0, 0.5, 0, 0]], True)
        return [
            row["reasons"]
            for row in listed(
                ["loved", "other", "so-so"], ["hit", "niche"], *how, popularity=popularity
            )
        ]

    assert reasons(0.5) == [["mainly because it is popular"], ["liked in books: loved"]]
    assert reasons(0.0) == reasons(0.5)[::-1]
