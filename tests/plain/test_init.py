from demo_data import write_all
from helpers import coldrec

from coldrec_spark.app.loading import load


def guessed(folder, *names):
    assert (
        coldrec("init", *(folder / name for name in names), "-o", folder / "made" / "c.yaml") == 0
    )
    return load(folder / "made" / "c.yaml").config


def test_a_catalog_with_co_views(tmp_path):
    write_all(tmp_path)
    config = guessed(tmp_path, "coviews.csv", "talks.csv")
    kinds = {name: field.kind for name, field in config.fields.items()}
    assert kinds == {"title": "text", "summary": "text", "subject": "category"}
    assert config.coviews.path == str(tmp_path / "coviews.csv")
    assert coldrec("init", tmp_path / "talks.csv", "-o", tmp_path / "made" / "c.yaml") == 2


def test_two_domains(tmp_path):
    write_all(tmp_path)
    config = guessed(tmp_path, "books.csv", "films.csv", "film_titles.csv")
    assert (list(config.domains), config.target) == (["books", "films"], "films")
    assert config.catalog.path.endswith("film_titles.csv")


def test_other_names_and_a_side_table(tmp_path):
    rows = range(40)
    files = {
        "films.csv": [
            "Our films",
            "",
            "Film ID;Name;Genres;Release Date",
            *(f"{n};The long film {n};a|b{n % 2};31.01.2024" for n in rows),
        ],
        "tags.csv": ["userId,filmId,tag", *(f"{n},{n % 9},tag{n % 15}" for n in rows)],
        "log.csv": ["userId,filmId,timestamp", *(f"{n % 7},{n},17000000{n:02}" for n in rows)],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    config = guessed(tmp_path, *files)
    assert config.catalog.columns == {"item_id": "Film ID", "published": "Release Date"}
    assert config.events.columns == {"item_id": "filmId", "time": "timestamp"}
    assert (config.fields["name"].kind, config.fields["genres"].separator) == ("text", "|")
    assert config.fields["tag"].source.columns == {"item_id": "filmId"}


def test_columns_that_mislead(tmp_path):
    rows = range(40)
    catalog = (f"A{n},The long item {n},{n % 3},2027-01-31,2024-01-31,yes" for n in rows)
    log = ["User ID,Item ID,City", *(f"{n % 7},A{n},city{n % 20}" for n in rows)]
    files = {"c.csv": ["Nummer,Titel,Marke ID,expiry_date,pub_date,in_stock", *catalog]}
    for name, lines in {**files, "nov.csv": log, "dec.csv": log}.items():
        (tmp_path / name).write_text("\n".join(lines))
    config = guessed(tmp_path, "c.csv", "nov.csv", "dec.csv")
    expected = {"item_id": "Nummer", "published": "pub_date", "expires": "expiry_date"}
    assert config.catalog.columns == expected
    assert list(config.fields) == ["titel"] and config.events.path.endswith("/{dec.csv,nov.csv}")


def test_a_rating_column_by_another_name(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("User-ID;ISBN;Book-Rating\nu;x;5\nv;x;1\n")
    assert guessed(tmp_path, "a.csv", "b.csv").domains["a"].columns["rating"] == "Book-Rating"
