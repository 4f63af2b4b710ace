"""`variants`: which items are one product.

A product goes by the id of its first item: the earliest, and of those the least id. The others have
that id as their `variant_of`. Events and exclusions are renamed to it as they are read, so a model
knows only products. Stock, dates, pins and the other rules stay each variant's own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import single
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.jobs import JobSettings


def renamed_columns(settings: JobSettings) -> dict[str, list[str]]:
    """By input, the columns in which an item stands for its product."""
    is_across = isinstance(settings, CrossDomainSettings)
    log = f"domains.{settings.target}" if is_across else "events"  # type: ignore[attr-defined]
    return {log: ["item_id"], "rules.exclusions": ["item_id"], "coviews": ["item_a", "item_b"]}


def products_of(facts: pa.Table) -> pa.Array:
    return single(pc.coalesce(facts["variant_of"], facts["item_id"]))


def has_variants(facts: pa.Table) -> bool:
    return "variant_of" in facts.column_names and facts["variant_of"].null_count < facts.num_rows


def variant_of(ids: pa.Array, keys: pa.Array, published: pa.Array) -> pa.Array:
    """That fact of a catalog's items. It is the twin of `pipeline.variants.with_products`."""
    by = pa.table({"published": published, "id": ids})
    order = pc.sort_indices(by, [("published", "ascending"), ("id", "ascending")])
    first = ids.take(order).take(pc.index_in(keys, value_set=keys.take(order), skip_nulls=True))
    return pc.if_else(pc.equal(first, ids), None, first)


@dataclass(frozen=True, eq=False)
class Products:
    """The products of a catalog, for looking up a few items at a time."""

    facts: pa.Table
    """`item_id, product_key, variant_of`"""
    added: Mapping[str, str] = field(default_factory=dict)
    """The product of each item that came later."""
    added_keys: Mapping[str, str] = field(default_factory=dict)
    """By `product_key`, the products that came later."""
    catalog: Products | None = None
    """The same without those, whose dictionaries serve here too."""

    def of(self, item: str, key: str | None = None) -> str:
        """An item's product. If its `product_key` is given and is known, that decides."""
        catalog = self.catalog or self
        if key is not None and (found := catalog._by_key.get(key) or self.added_keys.get(key)):
            return found
        return self.added.get(item) or catalog._by_item.get(item, item)

    def of_all(self, ids: pa.Array) -> pa.Array:
        if not self.added and not (self.catalog or self)._by_item:
            return ids
        distinct = pc.dictionary_encode(ids)
        products = pa.array(map(self.of, distinct.dictionary.to_pylist()), pa.string())
        return products.take(distinct.indices)

    def with_added(self, keys: Mapping[str, str | None]) -> Products:
        """Add these items, each of which joins the product that has its key."""
        catalog, added, added_keys = self.catalog or self, dict(self.added), dict(self.added_keys)
        for item, key in keys.items():
            if key is not None:
                added[item] = catalog._by_key.get(key) or added_keys.setdefault(key, item)
        return replace(self, added=added, added_keys=added_keys, catalog=catalog)

    @cached_property
    def _by_item(self) -> dict[str, str]:
        return self._pairs("item_id", np.asarray(self.facts["variant_of"].is_valid()))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return self._pairs("product_key", np.asarray(self.facts["product_key"].is_valid()))

    def _pairs(self, name: str, is_wanted: np.ndarray) -> dict[str, str]:
        rows = self.facts.select(["item_id", "product_key", "variant_of"]).filter(is_wanted)
        return dict(zip(rows[name].to_pylist(), products_of(rows).to_pylist(), strict=True))
