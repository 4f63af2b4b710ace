import json

import pandas as pd
import pytest
import yaml
from demo_data import write_all
from helpers import coldrec

from coldrec_spark.settings.loading import load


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


def test_a_dump_without_headers_is_matched_by_its_values(tmp_path, capsys):
    films = (f"{n}::The long film {n} (1999)::Drama|Kind{n % 3}" for n in range(1, 61))
    ratings = (f"{n % 9 + 1}::{n % 60 + 1}::{n % 5 + 1}::9783{n:05}" for n in range(200))
    for name, lines in {"movies.dat": films, "ratings.dat": ratings, "notes.csv": "ab"}.items():
        (tmp_path / name).write_text("\n".join(lines))
    config = guessed(tmp_path, "movies.dat", "ratings.dat", "notes.csv")
    expected = {
        "user_id": "column_1",
        "item_id": "column_2",
        "time": "column_4",
        "rating": "column_3",
    }
    assert (config.events.columns, config.events.options) == (expected, {"sep": "::"})
    printed = capsys.readouterr().out
    assert "Not used: notes.csv" in printed and "c.yaml --as-of 2000-12-31" in printed
    assert "as_of" not in config.model_fields_set

    # Alone, nothing tells its users from its items.
    assert coldrec("init", tmp_path / "ratings.dat", "-o", tmp_path / "alone.yaml") == 2
    assert "{user_id: FILL_IN, item_id: FILL_IN" in (tmp_path / "alone.yaml").read_text()


def test_ids_that_do_not_overlap_leave_a_gap(tmp_path, capsys):
    (tmp_path / "c.csv").write_text("item_id,title\nA,Red hat\nB,Oak tray\n")
    (tmp_path / "e.csv").write_text("user_id,item_id\nu,x\nu,y\n")
    assert coldrec("init", tmp_path / "c.csv", tmp_path / "e.csv", "-o", tmp_path / "c.yaml") == 2
    assert coldrec("check", tmp_path / "c.yaml") == 2
    assert (
        "replace FILL_IN with the name of the column that holds item_id" in capsys.readouterr().err
    )


def test_nested_events_and_a_shop_export(tmp_path):
    variants = (
        f"lamp-{n},{f'Oak lamp {n},TRUE' if not v else ','},s{n}{v}"
        for n in range(4)
        for v in range(3)
    )
    (tmp_path / "products.csv").write_text(
        "\n".join(["Handle,Title,Published,Variant SKU", *variants])
    )
    events = (
        {"user_id": None, "anonymousId": f"a{n % 2}", "properties": {"product": f"lamp-{n}"}}
        for n in range(4)
    )
    (tmp_path / "log").write_text(json.dumps(list(events)))
    config = guessed(tmp_path, "products.csv", "log")
    assert config.catalog.columns == {"item_id": "Handle", "published": None}
    assert config.events.columns == {"user_id": "anonymousId", "item_id": "properties.product"}
    assert (config.events.format, list(config.fields)) == ("jsonl", ["title"])


def test_a_config_for_the_personal_job(tmp_path):
    (tmp_path / "plays.csv").write_text("user,track_id,stars\nu,1,5\nu,2,4\nv,1,1\n")
    (tmp_path / "people.csv").write_text("user,country\nu,Peru\nv,Peru\n")
    assert coldrec("init", tmp_path, "--job=personal", "-o", tmp_path / "c.yaml") == 0
    written = yaml.safe_load((tmp_path / "c.yaml").read_text())
    columns = {"user_id": "user", "item_id": "track_id", "rating": "stars"}
    assert (written["job"], written["scope"]) == ("personal", "all")
    assert written["events"] == {"path": "plays.csv", "columns": columns}
    assert written["user_fields"] == {"country": {"kind": "category"}}


def test_event_types_a_sparse_basket_and_an_empty_expiry_date(tmp_path):
    kinds = ["view"] * 6 + ["addtocart", "transaction", "impression", "gift_wrap"]
    log = (f"{n % 7},A{n % 9},{kinds[n % 10]},{'' if n % 10 != 7 else n}" for n in range(100))
    items = (f"A{n},The long item {n},,{n}.5" for n in range(9))
    (tmp_path / "e.csv").write_text("\n".join(["visitorid,itemid,event,transactionid", *log]))
    (tmp_path / "c.csv").write_text("\n".join(["itemid,title,expires,price", *items]))
    config = guessed(tmp_path, "c.csv", "e.csv")
    assert config.events.columns == {"user_id": "visitorid", "type": "event"}
    assert config.model_dump()["event_types"] == {
        "view": {"weight": 1, "hides": False},
        "addtocart": {"weight": 3, "hides": False},
        "transaction": {"weight": 5, "hides": True},
        "impression": "shown",
        "gift_wrap": "ignore",
    }
    assert not config.catalog.switches_off("expires") and config.fields["price"].kind == "number"


def write(folder, **files):
    for name, lines in files.items():
        (folder / f"{name}.csv").write_text("\n".join(lines))
    return [f"{name}.csv" for name in files]


def meanings(config):
    return config.model_dump(mode="json")["event_types"]


def test_a_conversion_is_a_stronger_like_than_a_click(tmp_path):
    log = (f"u{n % 7},A{n % 9},{'click' if n % 2 else 'conversion'}" for n in range(40))
    items = (f"A{n},The long item {n}" for n in range(9))
    names = write(tmp_path, c=["objectID,title", *items], e=["userToken,objectID,eventType", *log])
    config = guessed(tmp_path, *names)
    assert config.events.columns["user_id"] == "userToken"
    assert meanings(config) == {
        "conversion": {"weight": 5, "hides": True},
        "click": {"weight": 1, "hides": False},
    }


def test_removals_undo_and_types_without_items_are_ignored(tmp_path):
    types = ["add_to_cart", "remove_from_cart", "like", "unlike", "dislike", "unfollow", "refund"]
    log = [f"u{n % 5},A{n % 9},{types[n % 7]},1" for n in range(40)] + ["u1,,home-page-view,"]
    config = guessed(tmp_path, *write(tmp_path, e=["user_id,item_id,event,qty", *log]))
    assert config.events.columns == {"type": "event", "quantity": "qty"}
    assert meanings(config) == {
        **{name: {"weight": 3, "hides": True} for name in ("add_to_cart", "like")},
        "remove_from_cart": {"undo": ["add_to_cart"]},
        "unlike": {"undo": ["like"]},
        "dislike": "dislike",
        "refund": "undo",
        **dict.fromkeys(["unfollow", "home-page-view"], "ignore"),
    }


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_column_of_true_and_false_gives_likes_and_dislikes(tmp_path, suffix):
    rows = [(f"u{n % 7}", f"g{n % 9}", n % 3 > 0, f"It is game {n}") for n in range(40)]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "recommend", "review"])
    getattr(log, f"to_{suffix}")(tmp_path / f"e.{suffix}", index=False)
    config = guessed(tmp_path, f"e.{suffix}")
    assert config.events.columns == {"type": "recommend"}
    found = {name.lower(): meaning for name, meaning in meanings(config).items()}
    assert found == {"true": {"weight": 1, "hides": True}, "false": "dislike"}


def test_a_verdict_with_blanks_is_not_passed_over_in_silence(tmp_path):
    log = (f"u{n % 7},g{n % 9},{['yes', 'no', ''][n % 3]}" for n in range(40))
    guessed(tmp_path, *write(tmp_path, e=["user_id,item_id,recommend", *log]))
    assert "recommend is not used" in (tmp_path / "made" / "c.yaml").read_text()


@pytest.mark.parametrize(("user", "item"), [("Applicant.ID", "Job.ID"), ("Kunde.ID", "Stelle.ID")])
def test_a_job_board_s_files(tmp_path, user, item):
    names = write(
        tmp_path,
        jobs=[f"{item},Title", *(f"{700 + n},Cook of the shift {n}" for n in range(9))],
        views=[
            f"{user},{item},Created.At",
            *(f"{n % 7},{700 + n % 9},2024-01-31" for n in range(30)),
        ],
        cv=[
            f"{user},Position.Name,State.Code,Start.Date",
            *(f"{n % 7},Cashier {n % 3},TX,2020-01-31" for n in range(60)),
        ],
    )
    config = guessed(tmp_path, *names)
    assert config.events.columns == {"user_id": user, "item_id": item, "time": "Created.At"}
    assert config.catalog.columns == {"item_id": item}
    assert "cv.csv: its rows name a user and no item" in (tmp_path / "made" / "c.yaml").read_text()


def test_xml_is_refused_by_its_name(tmp_path, capsys):
    (tmp_path / "feed.xml").write_text('<?xml version="1.0"?>\n<rss>\n<item>1</item>\n</rss>')
    assert coldrec("init", tmp_path / "feed.xml", "-o", tmp_path / "c.yaml") == 2
    assert "XML" in capsys.readouterr().err.replace("feed.xml", "").upper()


def test_a_price_with_its_currency_is_a_number(tmp_path):
    items = (f"A{n},The long item {n},{n % 4 + 5}.00 USD" for n in range(20))
    config = guessed(tmp_path, *write(tmp_path, feed=["id,title,price", *items]))
    assert config.fields["price"].kind == "number"
