"""Input, output and work directory on an S3 server, which runs on loopback."""

import os
import uuid
from functools import partial

import fsspec
import networkx as nx
import pandas as pd
import pytest
import toy_job

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io import storage
from mesograph.jobs import session

SECRET = "dummy-secret-that-must-not-leak"


def use_environment(variables):
    import s3fs

    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def server(client):
    pytest.importorskip("s3fs")
    moto = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    before = {name: os.environ.get(name) for name in variables}
    use_environment(variables)
    client.run(use_environment, variables)
    yield fsspec.filesystem("s3", use_listings_cache=False)
    client.run(use_environment, before)
    use_environment(before)
    moto.stop()


@pytest.fixture
def bucket(server):
    name = uuid.uuid4().hex
    server.mkdir(name)
    edges = nx.to_pandas_edgelist(nx.ring_of_cliques(4, 6))
    server.pipe({f"{name}/edges/{half}.parquet": edges[half::2].to_parquet() for half in (0, 1)})
    return f"s3://{name}"


def keys(server, bucket):
    return {key.split("/")[1] for key in server.find(bucket)}


def test_workers_read_write_and_work_on_s3(server, bucket, client):
    result = mg.communities(f"{bucket}/edges", out=f"{bucket}/out", client=client)
    assert sorted(result.to_sets(), key=min) == [set(range(first, first + 6)) for first in range(0, 24, 6)]
    assert len(pd.read_parquet(f"{bucket}/out/nodes.parquet")) == 24
    assert keys(server, bucket) == {"edges", "out"}
    assert len(server.find(f"{bucket}/out")) == 1 + sum(map(len, result.summary["tables"].values()))


def test_a_job_resumes_repeats_and_overwrites_on_s3(server, bucket, monkeypatch, capsys):
    line = f"stats {bucket}/edges {bucket}/out --work-dir {bucket}/work --checkpoint-seconds 0".split()

    def stop(*_):
        raise toy_job.Interrupted

    with monkeypatch.context() as patch:
        patch.setattr(session, "degree_table", stop)
        assert main(line) == 1
    assert keys(server, bucket) == {"edges", "work"}
    written = list(server.cat(server.find(f"{bucket}/work")).values())
    assert main(line) == 0
    assert mg.read_result(f"{bucket}/out").summary["run"]["resumed"]
    assert main(line) == 0
    assert main([*line, "--directed"]) == 2
    assert main([*line, "--directed", "--overwrite"]) == 0
    assert keys(server, bucket) == {"edges", "out"}
    printed = "".join(capsys.readouterr())
    assert "Nothing to do" in printed
    written += [printed.encode(), *server.cat(server.find(f"{bucket}/out")).values()]
    assert not any(SECRET.encode() in content for content in written)


def test_a_missing_bucket_is_an_error_and_is_not_made(server, bucket, capsys):
    assert main(["stats", f"{bucket}/edges", "s3://no-such-bucket/out"]) == 2
    assert "no-such-bucket" in capsys.readouterr().err
    assert not server.exists("no-such-bucket")


@pytest.mark.parametrize("line", ["{url}/edges {bucket}/out", "{bucket}/edges {url}/out"])
def test_a_password_in_a_url_is_not_printed(bucket, capsys, line):
    url = bucket.replace("://", f"://dummy:{SECRET}@")
    assert main(["stats", *line.format(url=url, bucket=bucket).split()]) == 2
    assert SECRET not in "".join(capsys.readouterr())


def test_no_work_directory_is_guessed_beside_a_bucket(server, client):
    server.mkdir("results")
    with pytest.raises(mg.InputError, match="--work-dir"):
        mg.stats(nx.path_graph(3), out="s3://results", client=client)


def test_many_files_are_deleted_in_few_requests(server, bucket, monkeypatch):
    monkeypatch.setattr(storage, "S3_KEYS_PER_DELETE", 10)
    doomed = [f"{bucket}/w[1]/{number}[a]" for number in range(25)]
    server.pipe(dict.fromkeys([*doomed, f"{bucket}/w1/0a", f"{bucket}/w[1]x"], b"x"))
    requests, call = [], type(server)._call_s3

    async def counting(self, method, *arguments, **options):
        requests.append(method)
        return await call(self, method, *arguments, **options)

    fs = storage.locate(bucket)[0]
    monkeypatch.setattr(type(fs), "_call_s3", counting)
    monkeypatch.setattr(fs, "call_s3", partial(fsspec.asyn.sync, fs.loop, counting, fs))
    storage.remove_files([*doomed[:5], f"{bucket}/w[1]/absent"])
    assert len(storage.files_under(f"{bucket}/w[1]")) == 20
    storage.remove(f"{bucket}/w[1]")
    assert [method for method in requests if "delete" in method] == ["delete_objects"] * 3
    assert keys(server, bucket) == {"edges", "w1", "w[1]x"}


def test_a_file_that_fails_half_way_leaves_the_earlier_one(bucket):
    def write_half():
        with storage.replacing(f"{bucket}/note") as file:
            file.write(b"ha")
            raise KeyboardInterrupt

    storage.write_text(f"{bucket}/note", "whole")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert storage.read_text(f"{bucket}/note") == "whole"
