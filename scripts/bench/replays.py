"""Replay real days with the default settings, against the simple rules: replays.py [NAME...]

It needs the public data sets in COLDREC_DATA. Each moment is tested on its own, by the code of
`coldrec evaluate`, and the last line of a table is the mean.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import measure
import pandas as pd
import yaml

from coldrec_spark.commands.context import Context
from coldrec_spark.commands.evaluate import protocol_of
from coldrec_spark.evaluation import splits
from coldrec_spark.evaluation.marking import Marker
from coldrec_spark.evaluation.rivals import Rivals
from coldrec_spark.evaluation.summing import findings_of
from coldrec_spark.model.clock import HOUR
from coldrec_spark.settings.loading import load
from coldrec_spark.settings.moments import DAY

CONFIGS = Path(__file__).parents[2] / "conf" / "data"
SHOP_DAYS = ("2011-04-15", "2011-05-20", "2011-06-10", "2011-07-01")
NEWS_MOMENTS = ("2017-10-05T12:00", "2017-10-06T15:00", "2017-10-07T18:00", "2017-10-08T15:00")
FILM_DAYS = ("2015-09-24", "2016-09-24", "2017-09-24")
LAUNCH = ("evaluation.launch_days=7",)


@dataclass(frozen=True)
class Replay:
    config: str
    moments: Sequence[str]
    horizon: int
    metric: str
    rival: str
    window: int | None = None
    """Of `trending`, where the comparison fixes it."""
    settings: Sequence[str] = ()


REPLAYS = {
    "shop-items": Replay(
        "retail", SHOP_DAYS, 21 * DAY, "graded NDCG@10", "cooccurrence", None, LAUNCH
    ),
    "shop-personal": Replay(
        "retail_personal", SHOP_DAYS, 21 * DAY, "recall@10", "trending", 7 * DAY, LAUNCH
    ),
    "news": Replay("news", NEWS_MOMENTS, 3 * HOUR, "recall@10", "trending", HOUR),
    "films-items": Replay("films", FILM_DAYS, 180 * DAY, "graded NDCG@10", "cooccurrence"),
    "films-personal": Replay(
        "films", FILM_DAYS, 180 * DAY, "NDCG@10", "trending", None, ["job=personal"]
    ),
}


def films_config() -> Path:
    """MovieLens, with a film published at its first rating, and new for a year."""
    data, folder = Path(os.environ["COLDREC_DATA"], "movielens"), measure.FOLDER / "films"
    folder.mkdir(parents=True, exist_ok=True)
    firsts = pd.read_csv(data / "ratings.csv").groupby("movieId")["timestamp"].min()
    films = pd.read_csv(data / "movies.csv").join(firsts.rename("published"), "movieId", "inner")
    films.rename(columns={"movieId": "item_id"}).to_csv(folder / "films.csv", index=False)
    written = yaml.safe_load((CONFIGS / "movielens.yaml").read_text())
    fields = {name: written["fields"][name] for name in ("title", "genres")}
    own = {"job": "items", "output": "out", "k": 10, "new_within_days": 365, "catalog": "films.csv"}
    (folder / "films.yaml").write_text(
        yaml.safe_dump({**own, "fields": fields, "events": written["events"]})
    )
    return folder / "films.yaml"


def markers(replay: Replay) -> Iterator[Marker]:
    path = films_config() if replay.config == "films" else CONFIGS / f"{replay.config}.yaml"
    settings = [*replay.settings, f"evaluation.methods=[{replay.rival}]"]
    whole = protocol_of(Context.of(load(path, None, [*settings, "as_of=null"]).config))
    for moment in replay.moments:
        config = load(path, moment, settings).config
        job = whole.job.having(as_of=config.as_of)
        split = splits.replayed(job, config.moment, replay.horizon, config.evaluation)
        assert split
        yield Marker(Rivals.of(split, replay.window), config.evaluation)


def horror_share(marker: Marker) -> float:
    """Of the first five rows beside a horror film."""
    films = pd.read_csv(measure.FOLDER / "films" / "films.csv", dtype=str)
    horror, lists = (
        films["item_id"][films["genres"].str.contains("Horror")],
        marker.rivals.ours.lists,
    )
    return float(
        lists[lists["query_id"].isin(horror) & (lists["rank"] <= 5)]["item_id"].isin(horror).mean()
    )


def figures(replay: Replay, marker: Marker) -> dict[str, float]:
    found = findings_of([marker], "", "")[0]
    scores, overlaps = (found.overall(metric) for metric in (replay.metric, "overlap"))
    cold = found.overall("cold coverage").get("hybrid")
    return {
        replay.metric: scores["hybrid"].value,
        replay.rival: scores[replay.rival].value,
        "ratio": scores["hybrid"].value / scores[replay.rival].value,
        "overlap": overlaps["hybrid"].value,
        "rival's": overlaps[replay.rival].value,
        "leader": found.overall("leader share")["hybrid"].value,
        **({"unused shown": cold.value} if cold else {}),
        **({"horror": horror_share(marker)} if replay == REPLAYS["films-items"] else {}),
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or REPLAYS:
        replay = REPLAYS[name]
        table = pd.DataFrame(
            [figures(replay, marker) for marker in markers(replay)], replay.moments
        )
        table.loc["mean"] = table.mean()
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
