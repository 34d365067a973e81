"""What the estimate learns from a graph. How near it comes is measured in benchmarks/."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mesograph as mg
from mesograph.jobs import memory


@pytest.mark.parametrize("kind", [pa.string(), pa.large_binary(), pa.binary(200)])
def test_the_estimate_counts_the_length_of_ids(tmp_path, kind):
    ids = pa.array([f"{node:0200}".encode() for node in range(50)], pa.binary()).cast(kind)
    pq.write_table(pa.table({"source": ids[1:], "target": ids[:-1]}), tmp_path / "edges.parquet")
    size = memory.size_of(mg.read_graph(tmp_path / "edges.parquet"))
    assert size.id_bytes == 200
    large = size._replace(rows=10**8, nodes=10**7, entries=2 * 10**8)
    for job in memory.JOBS:
        long, short = (memory.estimate(job, large._replace(id_bytes=length)).peak for length in (200, 8))
        assert long - short >= 192 * large.nodes - 1
