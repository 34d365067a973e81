"""`track`: windows, ids that last, and resuming."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from evolving import ids, planted

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io.readers.log import Log
from mesograph.io.report import alluvial
from mesograph.jobs import track

GROUP = np.arange(240) // 30


def log_of(*groups):
    """A window for each day, in which None has no edges."""
    days = [planted(group, day).assign(day=day) for day, group in enumerate(groups) if group is not None]
    return pd.concat(days).sample(frac=1, random_state=0)


def changed(nodes, label):
    group = GROUP.copy()
    group[nodes] = label
    return group


def paths(result):
    return result.arrow("timeline").to_pandas().pivot(index="node", columns="window", values="community")


def events(result):
    changes = result.arrow("changes").to_pandas().query("event != 'continued'")
    return list(zip(changes.window, changes.event, strict=True))


@pytest.fixture(scope="module")
def eventful():
    return log_of(GROUP, changed(slice(30), 1), None, GROUP, changed(slice(60, 90), -1), GROUP)


def test_events_an_empty_window_and_a_community_that_is_away(eventful):
    result = mg.track(eventful, time="day", every=1)
    path = paths(result)
    assert list(path) == [0, 1, 3, 4, 5]
    assert events(result) == [(1, "merged"), (3, "split"), (4, "ended")]
    assert path.loc[60:89, 4].isna().all()
    assert (path.loc[60:, 5] == path.loc[60:, 0]).all()
    assert (path[5] == ids(result)).all()
    assert [window["nodes"] for window in result.summary["windows"]] == [240, 240, 0, 240, 210, 240]
    assert result.summary["communities"] == 8


def test_a_node_that_was_away_follows_its_community_into_a_merge():
    away, merged = changed([0, 30], -1), changed(slice(30), 1)
    path = paths(mg.track(log_of(GROUP, away, np.where(away < 0, -1, merged), merged), time="day", every=1))
    assert path.loc[0, 0] != path.loc[30, 0]
    assert path.loc[0, 3] == path.loc[30, 3] == path.loc[1, 2]


SPELLINGS = {
    "timestamps": lambda times: times,
    "dates": lambda times: times.dt.date,
    "text": lambda times: times.dt.strftime("%Y-%m-%d"),
    "seconds": lambda times: (times - pd.Timestamp(0)) // pd.Timedelta(seconds=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_sliding_calendar_windows_hold_the_rows_that_pandas_picks(tmp_path, spelling):
    edges = planted(GROUP)
    times = pd.Series(
        pd.Timestamp("2024-01-17")
        + pd.to_timedelta(np.random.default_rng(0).integers(0, 130, len(edges)), "D")
    )
    edges.assign(at=SPELLINGS[spelling](times)).to_parquet(tmp_path / "log.parquet")
    result = mg.track(tmp_path / "log.parquet", time="at", every="1mo", window="3mo")
    starts = pd.date_range("2024-01-01", periods=3, freq="MS")
    inside = [times.between(start, start + pd.DateOffset(months=3), "left").sum() for start in starts]
    assert [window["edges"] for window in result.summary["windows"]] == inside
    last = result.arrow("timeline").to_pylist()[-1]
    assert (last["start"], last["end"]) == (
        datetime(2024, 3, 1, tzinfo=UTC),
        datetime(2024, 6, 1, tzinfo=UTC),
    )


def test_since_and_until_bound_the_windows_and_fractions_are_exact(eventful):
    result = mg.track(eventful.assign(day=eventful.day / 10), time="day", every=0.1, since=0.1, until=0.5)
    assert [(each["start"], each["nodes"]) for each in result.summary["windows"]] == [
        (0.1, 240),
        (0.2, 0),
        (0.3, 240),
        (0.4, 210),
    ]


def test_an_id_is_the_same_node_in_every_window_of_a_text_file(tmp_path):
    log = log_of(GROUP, GROUP).astype(str)
    pd.concat([log, pd.DataFrame([["007", "7", "1"]], columns=list(log))]).to_csv(
        tmp_path / "log.csv", index=False
    )
    path = paths(mg.track(tmp_path / "log.csv", time="day", every=1))
    assert (path[0] == path[1]).sum() == 240
    assert path.loc["007", 1] == path.loc["7", 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": 1}, "needs --time"),
        ({"time": "day"}, "needs --every"),
        ({"time": "day", "every": "0d"}, "above 0"),
        ({"time": "day", "every": "3 weeks"}, "such as 12h"),
        ({"time": "day", "every": "1y"}, "bare numbers"),
        ({"time": "day", "every": "0.0001"}, "over 10,000 windows"),
        ({"time": "day", "every": 1, "since": 9}, "no events"),
        ({"time": "gap", "every": 1}, "1 missing time"),
    ],
)
def test_refusals(eventful, options, message):
    log = eventful.assign(gap=[None, *[1] * (len(eventful) - 1)])
    with pytest.raises(mg.InputError, match=message):
        mg.track(log, source="source", target="target", **options)


def test_a_stopped_run_resumes_at_its_window(eventful, tmp_path, monkeypatch):
    eventful.to_parquet(log := tmp_path / "log.parquet")
    options, begun, graph = {"time": "day", "every": 1, "checkpoint_seconds": 0}, [], Log.graph

    def stopping(self, window, runner):
        begun.append(window.since)
        if len(begun) == 5:
            raise KeyboardInterrupt
        return graph(self, window, runner)

    whole = mg.track(log, time="day", every=1)
    monkeypatch.setattr(track.Log, "graph", stopping)
    with pytest.raises(KeyboardInterrupt):
        mg.track(log, out=tmp_path / "out", **options)
    resumed = mg.track(log, out=tmp_path / "out", **options)
    assert begun == [0, 1, 2, 3, 4, 4, 5]
    assert all(resumed.arrow(name).equals(whole.arrow(name)) for name in whole.tables)


def test_a_cluster_gives_what_threads_give(client, tmp_path):
    large = np.arange(10_000) // 40
    log_of(GROUP, large, large).to_parquet(log := tmp_path / "log.parquet")
    alone, spread = (
        mg.track(log, time="day", every=1, **place)
        for place in ({}, {"client": client, "out": tmp_path / "out"})
    )
    assert all(spread.arrow(name).equals(alone.arrow(name)) for name in alone.tables)


def test_a_job_file_a_report_and_a_later_update(eventful, tmp_path, capsys):
    eventful.to_parquet(tmp_path / "log.parquet")
    job = 'job = "track"\ninput = "log.parquet"\noutput = "out"\n'
    job += '[options]\ntime = "day"\nevery = 1\nreport = true'
    (tmp_path / "job.toml").write_text(job)
    assert main(["run", str(tmp_path / "job.toml")]) == 0
    assert "Tracked 6 windows, from 0 to 6. Without edges: 1." in capsys.readouterr().out
    result, page = mg.read_result(tmp_path / "out"), (tmp_path / "out/report.html").read_text()
    [merge] = alluvial.largest_events(result, "merged", 5)
    assert f"Community {merge['previous']} merged into" in page
    assert alluvial.flows(result).sizes[1] == paths(result)[1].value_counts().to_dict()
    assert (ids(mg.communities(planted(GROUP, 9), previous=result)) == ids(result)).all()
