from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.cross_domain.encoder import UserEncoder
from coldrec_spark.cross_domain.model import ItemColumns, Scores
from coldrec_spark.cross_domain.reasons import Explainer
from coldrec_spark.kernels.topk import Block, top_k
from coldrec_spark.kernels.users import Layout, Users


def test_a_users_reasons_are_the_likes_that_add_most():
    random = np.random.default_rng(0)
    names = [f"s{at:02}" for at in range(20)] + [f"t{at:02}" for at in range(15)]
    items = ItemColumns(["source", "target"], [pa.array(names[:20]), pa.array(names[20:])])
    layout = Layout(items.offsets, np.array([False, False]), np.zeros(2))
    embedding, loadings = (random.normal(size=(n, 3)).astype("f4") for n in (35, 15))
    together = sp.random(35, 15, 0.3, "csr", "f4", random_state=0) * 5
    blend = np.tile([1.0, 0.5, 2.0, 1.5], (3, 1))
    encoder = UserEncoder(
        items,
        layout,
        Scores(embedding, loadings, np.arange(3), together),
        blend,
        np.ones(35, bool),
        np.ones(35),
        None,
    )
    matrix = sp.random(12, 35, 0.25, "csr", "f4", random_state=1)
    users = Users(pa.array([f"u{at}" for at in range(12)]), np.zeros(12), matrix)
    batch = pa.table(encoder.users(users, True))
    block = Block(pa.table(encoder.items()))
    asked = block.queries(batch)
    hits = top_k(asked, block.candidates, 4, 0, "scipy")
    reasons = Explainer(encoder)(batch, None, block, hits)

    effects = (embedding * blend[0, :3]) @ loadings.T + 1.5 * together.toarray()
    likes = layout.unit(layout.likes(matrix)).toarray()
    assert hits.score.min() > 0
    for user, target, given in zip(hits.query, hits.candidate, reasons.to_pylist(), strict=True):
        adds = likes[user] * effects[:, target]
        named = {name for reason in given for name in reason.split(": ")[1].split(", ")}
        assert named == {names[at] for at in np.argsort(-adds)[:3] if adds[at] > 0}


def test_popular_rows_say_so_and_faint_likes_are_not_cited():
    """Everyone's likes raise `hit`. `loved` and `so-so` raise `niche`, and both count as likes."""
    items = ItemColumns(
        ["books", "films"], [pa.array(["loved", "other", "so-so"]), pa.array(["hit", "niche"])]
    )
    layout = Layout(items.offsets, np.array([True, True]), np.full(2, 3.0))
    embedding = np.array([[1, 1], [1, 0], [1, 2], [0, 0], [0, 0]], "f4")
    scores = Scores(
        embedding,
        np.array([[2, 0], [0, 1]], "f4"),
        np.zeros(2, int),
        sp.csr_matrix((5, 2), dtype="f4"),
    )
    likes = np.array([1.0, 50, 1, 99, 1])
    model = SimpleNamespace(
        items=items, layout=layout, scores=scores, weights=np.ones((3, 4)), popularity=likes
    )
    user = Users(pa.array(["u"]), np.zeros(1), sp.csr_matrix([[5.0, 0, 3, 0, 0]]))

    def listed(popularity):
        encoder = UserEncoder.of(model, items, layout, likes, popularity)
        batch, block = pa.table(encoder.users(user, True)), Block(pa.table(encoder.items()))
        hits = top_k(block.queries(batch), block.candidates, 2)
        return Explainer(encoder)(batch, None, block, hits).to_pylist()

    assert listed(0.5) == [["mainly because it is popular"], ["liked in books: loved"]]
    assert listed(0.0) == listed(0.5)[::-1]
