"""Small, readable, generated data: talks and their viewers, and ratings of books and films."""

from __future__ import annotations

import argparse
import csv
import itertools
import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path

AS_OF = date(2025, 6, 30)
SUBJECTS = {
    "astronomy": "black holes, exoplanets, radio telescopes, dark matter, neutron stars",
    "baking": "sourdough, laminated pastry, wild yeast, rye bread, wood ovens",
    "databases": "query planners, column stores, transaction logs, hash joins, replication",
    "gardening": "compost, fruit trees, seed saving, raised beds, pollinators",
    "music": "jazz harmony, counterpoint, drum grooves, string quartets, modal scales",
    "oceans": "coral reefs, whale song, tidal currents, kelp forests, deep-sea vents",
}
FORMS = (
    "An introduction to {}",
    "{} in practice",
    "Ten myths about {}",
    "The history of {}",
    "{} for experts",
    "Open questions on {}",
    "A workshop on {}",
    "Why {} matter(s)",
)
GENRES = {
    "crime": ("Alibi", "Witness", "Heist", "Verdict", "Detective"),
    "space": ("Orbit", "Starship", "Nebula", "Android", "Colony"),
    "romance": ("Kiss", "Wedding", "Courtship", "Waltz", "Valentine"),
    "fantasy": ("Dragon", "Wizard", "Throne", "Spell", "Quest"),
}
MOODS = ("Last", "Silent", "Crimson", "Forgotten", "Midnight", "Golden", "Distant", "Broken")


def write_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _talks(folder, random.Random(1))
    _ratings(folder, random.Random(2))


def _talks(folder: Path, luck: random.Random) -> None:
    topics = [(s, topic) for s, listed in SUBJECTS.items() for topic in listed.split(", ")]
    plans = list(itertools.product(topics, FORMS))
    luck.shuffle(plans)
    talks, old = [], []
    for number, ((subject, topic), form) in enumerate(plans, 1):
        is_new = number > 0.75 * len(plans)
        published = AS_OF - timedelta(luck.randint(0, 29) if is_new else luck.randint(31, 700))
        other = luck.choice(SUBJECTS[subject].split(", "))
        title = form.replace("(s)", "" if topic.endswith("s") else "s").format(topic)
        summary = f"About {topic} and {other}." if luck.random() < 0.8 else ""
        talks.append(
            (f"talk-{number:03}", title[0].upper() + title[1:], summary, subject, published)
        )
        old += [] if is_new else [(talks[-1][0], subject, topic)]
    _write(folder / "talks.csv", ("item_id", "title", "summary", "subject", "published"), talks)
    pairs = []
    for (a, subject_a, topic_a), (b, subject_b, topic_b) in itertools.combinations(old, 2):
        closeness = 12 if topic_a == topic_b else 3 if subject_a == subject_b else 0.3
        if count := int(luck.expovariate(1 / closeness)):
            pairs.append((a, b, count))
    _write(folder / "coviews.csv", ("item_a", "item_b", "count"), pairs)
    _viewers(folder, [(talk[0], talk[3], talk[4]) for talk in talks], random.Random(3))


def _viewers(folder: Path, talks: list[tuple[str, str, date]], luck: random.Random) -> None:
    """Most viewers favour the subject of their club. The first 40 have watched nothing."""
    viewers, views = [], []
    for number in range(1, 401):
        favourite = luck.choice(list(SUBJECTS))
        club = favourite if luck.random() < 0.8 else luck.choice(list(SUBJECTS))
        viewers.append((f"viewer-{number:03}", f"{club} club"))
        for talk, subject, published in talks if number > 40 else ():
            day = published + timedelta(int(luck.expovariate(1 / 25)))
            if day <= AS_OF and luck.random() < (0.35 if subject == favourite else 0.01):
                views.append((viewers[-1][0], talk, day))
    _write(folder / "viewers.csv", ("user_id", "club"), viewers)
    _write(folder / "views.csv", ("user_id", "item_id", "time"), views)
    activity = []
    for viewer, talk, day in views:
        other = luck.choice([talk for talk, _, published in talks if published <= day])
        activity.append((viewer, talk, day, luck.choice(["play", "finish"])))
        activity.append(
            (viewer, other, day, "thumbs_down" if luck.random() < 0.03 else "impression")
        )
    _write(folder / "activity.csv", ("user_id", "item_id", "time", "type"), activity)


def _ratings(folder: Path, luck: random.Random) -> None:
    works = [
        (f"The {mood} {noun}", genre)
        for genre, nouns in GENRES.items()
        for noun in nouns
        for mood in MOODS
    ]
    books = [(title.lower().replace(" ", "-"), genre) for title, genre in works]
    films = [(f"film-{number:03}", genre) for number, (_, genre) in enumerate(works, 1)]
    titles = [
        (film, f"{title} ({genre})") for (film, genre), (title, _) in zip(films, works, strict=True)
    ]
    _write(folder / "film_titles.csv", ("item_id", "title"), titles)
    favourites = {f"reader-{number:03}": luck.choice(list(GENRES)) for number in range(1, 601)}
    for name, items, skipped in (("books", books, 0), ("films", films, 100)):
        rows = []
        for user, favourite in list(favourites.items())[skipped:]:
            for item, genre in items:
                if luck.random() < (0.3 if genre == favourite else 0.04):
                    stars = round(luck.gauss(4.4 if genre == favourite else 2.2, 0.6))
                    rows.append((user, item, min(5, max(1, stars))))
        _write(folder / f"{name}.csv", ("user_id", "item_id", "rating"), rows)


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_all(parser.parse_args().folder)
