import pyarrow as pa
import pytest

from coldrec_spark.kernels.text import split_categories, split_text


def terms(text):
    return split_text(pa.chunked_array([[text]], pa.string()), frozenset({"the"}))[0].as_py()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat, the CAT; x 2024 mp3 " + "a" * 21, ["cat", "cat", "mp3"]),
        ("Caf\u00e9 CAFE\u0301 ＣＡＦÉ", ["café"] * 3),
        ("Straße STRASSE İzmir", ["strasse", "strasse", "izmir"]),
        ("Машинное обучение हिन्दी", ["машинное", "обучение", "हिन्दी"]),
        ('<p class="big">deep&nbsp;<b>sea</b></p><script>var ads</script><br/>', ["deep", "sea"]),
        ("<a href='https://x.example/page' hidden>fish &amp; chips</a>", ["fish", "chips"]),
        ("&lt;div&gt;escaped&lt;/div&gt;", ["escaped"]),
        (
            "if cost<limit and speed rises>floor",
            ["if", "cost", "limit", "and", "speed", "rises", "floor"],
        ),
        (None, []),
        ("the", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ("机器学习入门", "深度机器学习方法", "烹饪美味菜肴"),
        ("コンピューターの歴史", "量子コンピューター", "おいしい料理"),
        ("การเรียนรู้ของเครื่อง", "เครื่องเรียนรู้ได้", "ต้มยำกุ้ง"),
        ("기계학습을 배우다", "기계학습의 역사", "맛있는 요리"),
    ],
)
def test_scripts_without_spaces_share_terms_by_subject(one, same, other):
    assert len({*terms(one)} & {*terms(same)}) >= 3
    assert not {*terms(one)} & {*terms(other)}


def test_a_category_s_value_is_one_term_with_its_field_s_name():
    cells = pa.chunked_array([[["Ann  Lee| Bo|", "ann lee"], None]], pa.list_(pa.string()))
    assert split_categories(cells, "by", "|").to_pylist() == [["by=ann lee", "by=bo"], []]


def test_a_category_cell_may_hold_a_list():
    cells = [
        "['a, b', \"it's\"]",
        '[["it\'s"], ["a, \\u0062"], null]',
        "['a, b' \"it's\"]",
        "[]",
        "[new]",
    ]
    found = split_categories(pa.chunked_array([[[cell] for cell in cells]]), "g", None)
    assert found.to_pylist() == [*[["g=a, b", "g=it's"]] * 3, [], ["g=[new]"]]
