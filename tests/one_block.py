"""The cross-domain job's steps on one block in this process, with no Spark."""

import numpy as np
import pandas as pd
import pyarrow as pa

from coldrec_spark.kernels.arrays import lookup
from coldrec_spark.kernels.passes import OneBlock
from coldrec_spark.kernels.users import Layout
from coldrec_spark.learning.cross_domain import methods
from coldrec_spark.learning.cross_domain.matrix import Matrix, counted
from coldrec_spark.learning.cross_domain.predictions import fit_ratings
from coldrec_spark.model.cross_domain.items import ItemColumns
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.histories import qualified
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.settings.cross_domain import CrossDomainSettings

STARS = RatingScale(1, 5, 3, [])


def block_of(books, films, settings):
    log = pd.concat([books.assign(domain=1), films.assign(domain=0)])
    scales = {0: STARS, 1: STARS} if "rating" in log else {}
    return histories(pa.Table.from_pandas(log, preserve_index=False), Meaning(settings, scales))


def fit(books, films, **given):
    """A model that recommends films, from two pandas logs."""
    settings = CrossDomainSettings(target="films", **given)
    block, is_rated = block_of(books, films, settings), "rating" in films
    ids = [
        pa.array(users.index[users >= settings.min_users], pa.string())
        for users in (log.groupby("item_id").user_id.nunique() for log in (books, films))
    ]
    items = ItemColumns(["books", "films"], ids, pa.concat_arrays(ids))
    layout = Layout(items.offsets, np.array([is_rated] * 2))
    people = np.bincount(block.item[block.is_like], minlength=len(block.items))
    place = lookup(pa.concat_arrays([qualified(1, ids[0]), ids[1]]), block.items)
    how = (items, layout, people[place] >= settings.min_users, 1.0)
    matrix = Matrix(*how, *counted(block, *how))
    limits = np.array([STARS.lowest, STARS.highest])
    return CrossDomainModel(
        settings=settings,
        scales={},
        items=items,
        layout=layout,
        ratings=fit_ratings(OneBlock(block), matrix, limits, settings) if is_rated else None,
        popularity=matrix.likes,
        **methods.solve(OneBlock(block), matrix, settings),
    )


def rows_of(model, books, films):
    return pa.table(block_of(books, films, model.settings).query_rows(0, 1))


def scores_of(model, rows):
    """Users x the model's films."""
    users = model.queries(rows)
    by_pairs = users.sparse @ model.scores.cooccurrence
    return users.dense @ model.scores.loadings.T + by_pairs.toarray()
