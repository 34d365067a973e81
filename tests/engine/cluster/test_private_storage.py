"""Workers that share no folder with each other, or with the process that runs the job."""

import gc
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest
from distributed import Client, LocalCluster, futures_of

import mesograph as mg

MOUNT = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs private "$0" && cd "$0" && TMPDIR="$0" exec "$@"']


@pytest.fixture
def private_workers(tmp_path, monkeypatch):
    """Each has an empty file system of its own in place of the folder for temporary files."""
    if sys.platform != "linux" or subprocess.run([*MOUNT, tmp_path, "true"], check=False).returncode:
        pytest.skip("mounting a private file system takes root, on Linux")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        )
        worker = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        worker += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        for _ in range(2):
            process = stack.enter_context(
                subprocess.Popen([*MOUNT, tmp_path, *worker], stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        client = Client(cluster)
        stack.callback(client.close)
        client.wait_for_workers(2, timeout=120)
        yield client


def test_every_job_gives_the_tables_of_threads(private_workers, tmp_path):
    edges = mg.generate("lfr", nodes=7000, degree=20, max_size=400, min_size=200, threads=1).edges.to_pandas()
    graph = mg.read_graph(edges)
    holders = private_workers.who_has(futures_of(graph.adjacency))
    assert {worker for each in holders.values() for worker in each} == set(private_workers.nthreads())
    assert graph.adjacency.sum().compute() == 2 * len(edges)

    jobs = [(mg.communities, {}), (mg.overlap, {}), (mg.spectrum, {"top": 4, "tol": 1e-2})]
    results = [job(edges, **options) for job, options in jobs]
    assert results[0].nodes["degree"].sum().compute() == 2 * len(edges)
    with pytest.raises(mg.RunError, match="cannot see"):
        mg.stats(edges, out=tmp_path / "out")

    private_workers.close()
    gc.collect()
    assert graph.adjacency.sum().compute() == 2 * len(edges)
    for found, (job, options) in zip(results, jobs, strict=True):
        expected = job(graph, **options)
        assert (found.summary["run"]["workers"], expected.summary["run"]["kind"]) == (2, "threads")
        assert all(found.arrow(name).equals(expected.arrow(name)) for name in expected.tables)
