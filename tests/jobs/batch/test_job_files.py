"""`mesograph run`."""

import errno
import json
import shutil
from datetime import date, datetime
from itertools import combinations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io import outages
from mesograph.io.results.folder import STAGING
from mesograph.jobs.batch.dates import fill, latest_result

HEAD = 'job = "communities"\ninput = "events.parquet"\noutput = "out/{date}"\n'
NIGHTLY = f"""{HEAD}
[options]
time = "at"
since = "{{date-2d}}"
until = "{{date}}"
previous = "latest"
"""


@pytest.fixture
def run(tmp_path):
    """On day `d` of January, the clique of the nodes 10 d … 10 d + d + 2 is active."""
    events = [
        {"source": source, "target": target, "at": datetime(2027, 1, day, 12)}
        for day in range(1, 6)
        for source, target in combinations(range(10 * day, 11 * day + 3), 2)
    ]
    pq.write_table(pa.Table.from_pylist(events), tmp_path / "events.parquet")

    def run(text, day, *flags, encoding="utf-8"):
        (tmp_path / "job.toml").write_text(text, encoding)
        return main(["run", str(tmp_path / "job.toml"), "--date", f"2027-01-{day:02}", *flags])

    return run


def community_of_each_day(out):
    nodes = mg.read_result(out).arrow("nodes").to_pylist()
    return dict({(node["node"] // 10, node["community"]) for node in nodes})


def test_a_schedule_moves_its_window_and_keeps_its_ids(run, tmp_path):
    assert [run(NIGHTLY, day) for day in (3, 4, 6)] == [0, 0, 0]
    days = [community_of_each_day(tmp_path / f"out/2027-01-0{day}") for day in (3, 4, 6)]
    assert days == [{1: 1, 2: 0}, {2: 0, 3: 2}, {4: 4, 5: 3}]

    summary = tmp_path / "out/2027-01-04/summary.json"
    written = summary.read_text()
    assert run(NIGHTLY, 4) == 0  # again, and the later result is not taken for its predecessor
    assert summary.read_text() == written
    assert json.loads(written)["options"]["previous"].endswith("2027-01-03")


@pytest.mark.parametrize(("output", "folder"), [("out", "out"), ("out/{date:%Y-%m}", "out/2027-01")])
def test_an_output_that_days_share_follows_itself(run, tmp_path, output, folder):
    job = NIGHTLY.replace("out/{date}", output) + "overwrite = true"
    for day in (3, 4):
        assert run(job, day) == 0
        written = (tmp_path / folder / "summary.json").read_text()
        assert run(job, day) == 0
        assert (tmp_path / folder / "summary.json").read_text() == written
    assert community_of_each_day(tmp_path / folder) == {2: 0, 3: 2}


def test_ids_outlive_a_kill_while_the_only_result_was_published(run, tmp_path):
    job = NIGHTLY.replace("out/{date}", "out") + "overwrite = true"
    assert run(job, 3) == 0
    staging = tmp_path / "out" / f"{STAGING}0"
    staging.mkdir()
    (tmp_path / "out/summary.json").rename(staging / "summary.json")
    assert run(job, 4) == 0
    assert community_of_each_day(tmp_path / "out") == {2: 0, 3: 2}


def test_a_day_that_was_killed_while_publishing_is_not_skipped(run, tmp_path):
    assert [run(NIGHTLY, day) for day in (3, 4)] == [0, 0]
    staging = tmp_path / "out/2027-01-04" / f"{STAGING}0"
    staging.mkdir()
    (staging.parent / "summary.json").rename(staging / "summary.json")
    assert run(NIGHTLY, 6) == 0
    assert community_of_each_day(tmp_path / "out/2027-01-06") == {4: 4, 5: 3}


@pytest.mark.parametrize("overwrite", ["", "overwrite = true"])
def test_a_day_is_not_run_again_because_earlier_ones_were_deleted(run, tmp_path, overwrite):
    assert [run(NIGHTLY, day) for day in (3, 4, 5)] == [0, 0, 0]
    summary = tmp_path / "out/2027-01-05/summary.json"
    written = summary.read_text()
    for day in (4, 3):
        shutil.rmtree(tmp_path / f"out/2027-01-0{day}")
        assert (run(NIGHTLY + overwrite, 5), summary.read_text()) == (0, written)


@pytest.mark.parametrize("unlisted", ["out", "out/2027-01-04"])
@pytest.mark.parametrize("number", [errno.EIO, errno.EACCES])
def test_a_failed_listing_is_not_taken_for_a_first_run(run, tmp_path, monkeypatch, capsys, unlisted, number):
    for day in (3, 4):
        (tmp_path / f"out/2027-01-0{day}").mkdir(parents=True)
        (tmp_path / f"out/2027-01-0{day}/summary.json").touch()
    list_folder = LocalFileSystem.ls

    def failing(self, path, **options):
        if path == str(tmp_path / unlisted):
            raise OSError(number, "cannot list")
        return list_folder(self, path, **options)

    monkeypatch.setattr(outages, "PAUSES", [0])
    monkeypatch.setattr(LocalFileSystem, "ls", failing)
    assert run(NIGHTLY, 5) == 1
    assert "cannot list" in capsys.readouterr().err
    assert not (tmp_path / "out/2027-01-05").exists()


@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-31"])
def test_a_date_at_the_end_of_the_calendar_is_refused(run, capsys, day):
    assert run(NIGHTLY.replace("{date}", "{date+1d}"), 4, "--date", day) == 2
    assert f"--date {day}" in capsys.readouterr().err


def test_a_doubled_slash_does_not_hide_the_latest_result(run, tmp_path):
    assert [run(NIGHTLY.replace("out/", "out//"), day) for day in (3, 4)] == [0, 0]
    assert community_of_each_day(tmp_path / "out/2027-01-04") == {2: 0, 3: 2}


def test_a_dry_run_refuses_a_folder_that_it_may_not_write_to(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("os.access", lambda path, mode: path != str(tmp_path))  # root may write anywhere
    assert run(HEAD, 4, "--dry-run") == 2
    assert f"Cannot write to {tmp_path}." in capsys.readouterr().err


def test_a_dry_run_prints_the_plan_and_writes_nothing(run, tmp_path, capsys):
    assert run(NIGHTLY, 4, "--dry-run", encoding="utf-8-sig") == 0
    plan = capsys.readouterr().out
    for fact in (str(tmp_path / "out/2027-01-04"), "since = 2027-01-02", "MiB in one process"):
        assert fact in plan
    assert not (tmp_path / "out").exists()


def test_a_dry_run_refuses_what_the_run_would(run, tmp_path, capsys):
    assert run(HEAD.replace("events", "absent"), 4, "--dry-run") == 2
    assert "absent.parquet" in capsys.readouterr().err
    assert run(HEAD + '[options]\nsource = "sender"', 4, "--dry-run") == 2
    assert "sender" in capsys.readouterr().err
    assert run(HEAD + '[cluster.slurm]\nmemory = "50MB"', 4, "--dry-run") == 2
    assert "would fit" in capsys.readouterr().err
    (tmp_path / "out/2027-01-04").mkdir(parents=True)
    (tmp_path / "out/2027-01-04/thesis.tex").touch()
    assert run(HEAD, 4, "--dry-run") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD.replace("output", "outptu"), "Did you mean 'output'?"),
        (HEAD + "[option]\nseed = 1", "Did you mean 'options'?"),
        (HEAD + "seed = 1", "under [options]"),
        (HEAD + "[options]\nunweigted = true", "Did you mean 'unweighted'?"),
        (HEAD + '[options]\nwork-dir = "w"', "Did you mean 'work_dir'?"),
        (HEAD + "[cluster]\nworker = 2", "Did you mean 'workers'?"),
        (HEAD + '[cluster.slurm]\npartiton = "a"', "Did you mean 'partition'?"),
        (HEAD + '[cluster.slurm]\nmemory = "16"', "with its unit"),
        (HEAD + "[options]\nthreads = 1\n[cluster]\nthreads = 2", "under both"),
        (HEAD.replace("{date}", "{dat}"), "{dat} is not a placeholder"),
        (HEAD.replace("communities", "community"), "'communities'"),
        ('job = "stats"', "input: Field required"),
        ("job = communities", "line 1"),
    ],
)
def test_a_wrong_job_file_is_explained(run, capsys, text, message):
    assert run(text, 4) == 2
    assert message in capsys.readouterr().err


def test_placeholders():
    assert fill("{date}/{date-1d:%Y/%m}/{date+31d}", date(2027, 1, 1)) == "2027-01-01/2026/12/2027-02-01"


@pytest.mark.parametrize("layout", ["{date}", "{date:%d/%m/%Y}/a[1]", "{date-1d:%b%d-%y}", "{date:%Y-%m}"])
def test_the_latest_result_is_the_last_whole_one_before_the_date(tmp_path, layout):
    for day in (date(2025, 9, 30), date(2026, 10, 2), date(2027, 1, 9), date(2027, 2, 1)):
        (tmp_path / fill(layout, day)).mkdir(parents=True)
        (tmp_path / fill(layout, day) / "summary.json").touch()
    (tmp_path / fill(layout, date(2026, 12, 3))).mkdir(parents=True)  # a run that failed
    output = f"{tmp_path}/{layout}"
    assert latest_result(output, date(2027, 1, 9)) == fill(output, date(2026, 10, 2))
    assert latest_result(output, date(2025, 9, 30)) is None


def test_a_result_that_was_replaced_does_not_serve_the_new_tables(run, tmp_path):
    job = NIGHTLY.replace("out/{date}", "out") + "overwrite = true"
    assert run(job, 3) == 0
    opened = mg.read_result(tmp_path / "out")
    assert run(job, 6) == 0
    with pytest.raises(mg.InputError, match="read it again"):
        opened.arrow("nodes")
    with pytest.raises(mg.InputError, match="Read it again"):
        mg.communities(tmp_path / "events.parquet", previous=opened)
