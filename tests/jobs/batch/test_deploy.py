"""Manifests, scripts and the examples in deploy/, against their schemas and their readers."""

import json
import re
import shlex
import subprocess
from datetime import date
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import kubernetes_validate
import pyarrow.parquet as pq
import pytest
import yaml

import mesograph as mg
from mesograph.cli.main import main
from mesograph.jobs.batch.job_file import read_job_file

DEPLOY = Path(__file__).parents[3] / "deploy"
KUBERNETES = "1.33"
AWKWARD = "a b/'$(HOME)' \"$$\" `id`; #x: \\ é"


def shipped(package, ending):
    """A file that another package ships, without importing it."""
    return next(file for file in distribution(package).files if file.match(ending)).read_text()


def closed(schema):
    """Kubernetes drops a field that it does not know, so a misspelt one must fail here."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


@pytest.fixture(scope="module")
def dask_job_schema():
    definition = yaml.load(shipped("dask-kubernetes", "crds/daskjob.yaml"), yaml.CSafeLoader)
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return jsonschema.Draft4Validator(closed(schema["properties"]["spec"]))


@pytest.fixture
def submit(tmp_path, capsys):
    def submit(cluster, *flags, edges="s3://bucket/edges", out="s3://bucket/out", status=0):
        path = tmp_path / "7 My Long_Job, with a name past the limit.toml"
        path.write_text(f'job = "stats"\ninput = {json.dumps(edges)}\noutput = {json.dumps(out)}\n{cluster}')
        assert main(["submit", str(path), "--date", "2027-01-01", *flags]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return submit


def test_the_example_dask_job_is_what_submit_prints(capsys, dask_job_schema, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda _: "3fa9c1")
    assert main(["submit", str(DEPLOY / "kubernetes.toml"), "--date", "2027-01-01"]) == 0
    policy, example = yaml.safe_load_all((DEPLOY / "daskjob.yaml").read_text())
    assert list(yaml.safe_load_all(capsys.readouterr().out)) == [policy, example]
    dask_job_schema.validate(example["spec"])
    example["spec"]["cluster"]["spec"]["worker"]["replica"] = 1
    assert not dask_job_schema.is_valid(example["spec"])


def test_a_manifests_runner_does_the_job_on_the_scheduler_it_is_given(
    submit, dask_job_schema, tmp_path, monkeypatch, cluster
):
    folder = tmp_path / AWKWARD
    folder.mkdir(parents=True)
    pq.write_table(mg.generate("clique-circle").edges, folder / "edges.parquet")
    settings = f"""
        [cluster]
        workers = 64
        [cluster.kubernetes]
        image = "mesograph:1"
        namespace = "graphs"
        service_account = "reader"
        volumes = {{ "{tmp_path}" = "graphs.claim" }}
    """
    _, manifest = yaml.safe_load_all(submit(settings, edges=f"{AWKWARD}/edges.parquet", out=f"{AWKWARD}/out"))
    dask_job_schema.validate(manifest["spec"])
    assert re.fullmatch(r"[a-z][a-z0-9-]{,35}[a-z0-9]", manifest["metadata"]["name"])

    arguments = manifest["spec"]["job"]["spec"]["containers"][0]["args"]
    expanded = [re.sub(r"\$(\$)|\$\(\w+\)", lambda found: found[1] or "?", text) for text in arguments]
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
    assert main(expanded[1:]) == 0
    summary = mg.read_result(folder / "out").summary
    assert (summary["input"]["nodes"], summary["run"]["workers"]) == (150, 2)


def test_only_mesographs_pods_can_reach_a_job_unless_that_is_turned_off(submit):
    settings = '[cluster.kubernetes]\nimage = "a"\nnamespace = "graphs"\n'
    policy, job = yaml.safe_load_all(submit(settings))
    kubernetes_validate.validate(policy, KUBERNETES, strict=True)
    ours = {"matchLabels": job["metadata"]["labels"]}
    assert policy["spec"]["podSelector"] == ours
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": ours}]}]
    assert policy["metadata"]["namespace"] == "graphs"
    assert "labels" not in yaml.safe_load(submit(settings + "network_policy = false"))["metadata"]


def test_each_submission_has_a_name_of_its_own(tmp_path, capsys):
    names = []
    for region in ("eu", "eu", "us"):
        path = tmp_path / f"citations-communities-nightly-{region}.toml"
        path.write_text((DEPLOY / "kubernetes.toml").read_text())
        assert main(["submit", str(path), "--date", "2027-01-01"]) == 0
        _, manifest = yaml.safe_load_all(capsys.readouterr().out)
        names.append(manifest["metadata"]["name"])
        service = manifest["spec"]["cluster"]["spec"]["scheduler"]["service"]
        assert service["selector"]["dask.org/cluster-name"] == names[-1]
        assert re.fullmatch(f"citations-nightly-{region}-20270101-[0-9a-f]{{6}}", names[-1])
    assert len(set(names)) == 3


@pytest.mark.parametrize(
    "url", ["abfss://data@acct.dfs.core.windows.net/e", "hdfs://nn:8020/user/me@REALM/e"]
)
def test_an_at_sign_that_is_no_login_is_submitted_whole(submit, url):
    assert url in submit("[cluster.slurm]", "--dry-run", edges=url)


def test_a_slurm_script_hands_over_the_users_text_unchanged(submit, monkeypatch):
    monkeypatch.setattr("sys.executable", "/bin/echo")
    script = submit("[cluster.slurm]", "--dry-run", edges=f"/{AWKWARD}")
    printed = subprocess.run(["sh"], input=script, capture_output=True, text=True, check=True).stdout
    assert json.loads(printed[printed.index("{") : printed.rindex("}") + 1])["input"] == f"/{AWKWARD}"


@pytest.mark.parametrize("cluster_table", ["[cluster.slurm]", '[cluster.kubernetes]\nimage = "a"'])
@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/edges", "https://files.example/e?token=hunter2"])
def test_credentials_are_refused_and_not_repeated(submit, cluster_table, url):
    message = submit(cluster_table, "--dry-run", edges=url, status=2)
    assert "credentials" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("cluster_table", "message"),
    [
        ("", "has no [cluster.slurm] or [cluster.kubernetes]"),
        ('[cluster.slurm]\n[cluster.kubernetes]\nimage = "a"', "--to"),
        ('[cluster.slurm]\npartition = "a\\nid"', "partition"),
        ('[cluster.slurm]\nsbatch = ["--qos=a\\nid"]', "sbatch"),
        ('[options]\nnodes = "names.csv"\n[cluster.kubernetes]\nimage = "a"', "Pods cannot see"),
    ],
)
def test_what_cannot_be_submitted_is_explained(submit, cluster_table, message):
    assert message in submit(cluster_table, "--dry-run", status=2)


def test_the_cron_job_and_its_job_file(tmp_path):
    config_map, cron_job = yaml.safe_load_all((DEPLOY / "cronjob.yaml").read_text())
    for resource in (config_map, cron_job):
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    (tmp_path / "job.toml").write_text(config_map["data"]["job.toml"])
    assert read_job_file(tmp_path / "job.toml").plan(date(2027, 1, 31)).options["since"] == "2027-01-01"


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("*.toml")), ids=lambda path: path.name)
def test_the_example_job_files_are_valid(path):
    assert read_job_file(path).plan(date(2027, 1, 1)).job == "communities"


def test_the_compose_file():
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    jsonschema.validate(compose, json.loads(shipped("check-jsonschema", "vendor/compose-spec.json")))
    assert not any("ports" in service for service in compose["services"].values())


def test_the_commands_that_the_image_runs_as_it_is_built(tmp_path):
    commands = re.findall(r"(?:RUN|&&) mesograph (.*) \\", (DEPLOY / "Dockerfile").read_text())
    assert [main(shlex.split(command.replace("/tmp", str(tmp_path)))) for command in commands] == [0, 0]
