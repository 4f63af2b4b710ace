import numpy as np
import pyarrow as pa
import pytest

from coldrec_spark.kernels.edges import Edges


def random_edges(random):
    """Few counts and ties, so that every key decides some places."""
    ends = {(f"s{random.integers(8)}", f"t{random.integers(25)}") for _ in range(90)}
    rows = [(*pair, float(random.integers(1, 4)), int(random.integers(2))) for pair in sorted(ends)]
    return [rows[at] for at in random.permutation(len(rows))]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("size", "share"), [(1, 1), (4, 0.7), (100, 0.1), (3, 0)])
def test_the_largest_edges_equal_a_plain_sort(seed, size, share):
    random = np.random.default_rng(seed)
    rows = random_edges(random)
    block = Edges.of(pa.table(list(zip(*rows, strict=True)), ["src", "dst", "count", "tie"]))
    targets = np.array(block.targets.to_pylist())
    is_wanted = random.random(len(targets)) < share
    expected = {}
    for src, dst, count, _ in sorted(rows, key=lambda row: (-row[2], row[3], row[1])):
        if dst in targets[is_wanted]:
            expected.setdefault(src, []).append((dst, count))

    sources, offsets, edges = block.largest(is_wanted, size)
    chosen = list(zip(targets[block.columns[edges]], block.counts[edges], strict=True))
    found = {
        src: chosen[offsets[at] : offsets[at + 1]] for at, src in enumerate(sources.to_pylist())
    }
    assert found == {src: sorted(own[:size]) for src, own in expected.items()}
    assert block.totals().tolist() == [
        sum(row[2] for row in rows if row[0] == src) for src in block.sources.to_pylist()
    ]
