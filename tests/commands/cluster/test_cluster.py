import inspect
import re

import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score, silhouette_score

import tillwise
from tillwise import InputError
from tillwise.commands.cluster.options import ClusterOptions
from tillwise.commands.cluster.tokenization import count_terms
from tillwise.datasets.survey import make_answers

ANSWERS = make_answers()


def compute_adjusted_rand(result, expected_labels):
    labels = result.rows["segment"]
    return adjusted_rand_score(
        labels.drop_nulls(), pl.Series(expected_labels).filter(labels.is_not_null())
    )


@pytest.fixture(scope="module")
def text_result():
    return tillwise.cluster(ANSWERS, text="answer", id="respondent")


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    expected_labels = rng.integers(3, size=600)
    table = pl.DataFrame(
        {
            "customer_id": [f"c{n}" for n in range(600)],
            "spend": np.exp(rng.normal(3 + 2 * expected_labels, 0.4)),
            "age": np.where(
                rng.random(600) < 0.1,
                np.nan,
                rng.normal(np.array([25, 65, 45])[expected_labels], 4),
            ),
            "channel": np.array(["web", "shop", "phone"])[expected_labels],
            "joined": np.datetime64("2020-01-01")
            + 400 * expected_labels
            + rng.integers(200, size=600),
            "country": "UK",
        },
        nan_to_null=True,
    )
    return table, expected_labels


def test_cluster_recovers_counts_and_names_ground_truth_themes(text_result):
    assert text_result.summary["proposal"]["k"] == text_result.segments.height == 5
    assert compute_adjusted_rand(text_result, ANSWERS["theme"]) > 0.95
    names = " ".join(text_result.segments["name"]).lower()
    assert all(word in names for word in ("checkout", "parking", "fresh", "delivery"))
    assert text_result.segments["rows"].is_sorted(descending=True)
    assert "5 clusters are proposed, because" in text_result.report


def test_rows_keep_input_order_and_empty_texts_are_unassigned(text_result):
    assert text_result.rows.columns == ["row", "respondent", "answer", "segment", "name"]
    assert list(text_result.rows["row"]) == list(range(1, 601))
    assert (text_result.rows["segment"].is_null() == ANSWERS["answer"].is_null()).all()


def test_dendrogram_sums_row_counts_and_contains_segments(text_result):
    nodes = text_result.summary["tree"]
    assert nodes[-1]["rows"] == text_result.segments["rows"].sum()
    for node in nodes:
        assert not node["parts"] or node["rows"] == sum(
            nodes[index]["rows"] for index in node["parts"]
        )
    assert set(text_result.segments.select("name", "rows").rows()) <= {
        (node["name"], node["rows"]) for node in nodes
    }


def test_duplicate_texts_do_not_change_other_labels():
    def cluster_with_copies(*copies):
        texts = pl.DataFrame({"answer": [*ANSWERS["answer"], *copies]})
        return tillwise.cluster(texts, text="answer", k=7)

    single_copy, many_copies = (
        cluster_with_copies("no comment"),
        cluster_with_copies(*["no comment", "No comment."] * 1500),
    )
    assert (
        adjusted_rand_score(
            *(result.rows["segment"][:601].fill_null(0) for result in (single_copy, many_copies))
        )
        == 1
    )
    assert many_copies.summary["segments"][0]["typical"][0]["copies"] == 3000


def test_word_features_match_tfidf_with_average_cosine_linkage():
    rng = np.random.default_rng(1)
    texts = [" ".join(f"w{n}" for n in rng.zipf(1.5, 15) % 40) for _ in range(150)]
    tree = linkage(TfidfVectorizer().fit_transform(texts).toarray(), "average", "cosine")
    for options, fcluster_arguments in [
        ({"k": 9}, (9, "maxclust")),
        ({"threshold": 0.4}, (0.4, "distance")),
    ]:
        result = tillwise.cluster(
            pl.DataFrame({"t": texts}), text="t", text_features="words", **options
        )
        assert compute_adjusted_rand(result, fcluster(tree, *fcluster_arguments)) == 1


def test_count_terms_splits_japanese_at_script_changes():
    texts = pl.Series(["駐車場が狭いしレジも遅い", "ありがとう"])
    assert set(count_terms(texts, include_bigrams=True)[1]) == {
        "駐車場",
        "狭",
        "レジ",
        "遅",
        "ありがとう",
    }


def test_cluster_groups_japanese_texts_without_spaces():
    prefixes = ["", "いつも", "週末は", "最近", "正直"]
    texts_by_theme = [
        ["配送が遅いです", "配送の時間を守ってほしい", "配送料が高い"],
        ["駐車場が狭い", "駐車場を増やしてください", "駐車場が混んでいます"],
        ["ﾚｼﾞの待ち時間が長い", "レジが少ない", "セルフのレジがほしい"],
    ]
    texts = [prefix + text for theme in texts_by_theme for text in theme for prefix in prefixes]
    result = tillwise.cluster(pl.DataFrame({"t": texts}), text="t", k=3)
    assert compute_adjusted_rand(result, np.repeat([0, 1, 2], 15)) == 1
    assert "駐車場" in " ".join(result.segments["name"])


def test_single_column_file_keeps_commas_and_blank_rows(write_file):
    result = tillwise.cluster(
        write_file("answer\ntoo slow, too dear\n\n-\nvery slow\nlovely\n"), text="answer", k=2
    )
    assert list(result.rows["answer"]) == ["too slow, too dear", None, "-", "very slow", "lovely"]
    assert list(result.rows["segment"]) == [1, None, None, 1, 2]


def test_cluster_recovers_groups_from_mixed_types_with_missing_values(customers, tmp_path):
    table, expected_labels = customers
    table.write_csv(tmp_path / "customers.csv")
    for source in table, tmp_path / "customers.csv":
        result = tillwise.cluster(source)
        assert compute_adjusted_rand(result, expected_labels) == 1
        assert result.summary["input"]["set_aside"] == {
            "customer_id": "a customer id",
            "country": "constant",
        }
        assert result.summary["input"]["categories"] == ["channel"]
    assert any("channel: web" in name.lower() for name in result.segments["name"])


def test_labels_are_invariant_to_column_units(customers):
    table, _ = customers
    rescaled = table.with_columns(pl.col("spend") * 1000, pl.col("age") / 12 + 7)
    first, second = (tillwise.cluster(source, k=9).rows["segment"] for source in (table, rescaled))
    assert first.equals(second)


def test_silhouette_matches_sklearn():
    X = np.random.default_rng(0).normal(size=(200, 3)) + np.repeat(np.eye(3) * 5, [90, 70, 40], 0)
    result = tillwise.cluster(X)
    expected = silhouette_score((X - X.mean(0)) / X.std(0), result.rows["segment"])
    assert result.summary["proposal"]["silhouette"] == pytest.approx(expected)


def test_embeddings_are_detected_and_normalized():
    rng = np.random.default_rng(0)
    expected_labels = rng.integers(4, size=200)
    vectors = (
        rng.normal(size=(4, 48))[expected_labels] + 0.5 * rng.normal(size=(200, 48))
    ) * rng.lognormal(0, 1, (200, 1))
    for source in (
        vectors,
        pl.DataFrame({"vector": vectors}),
        pl.DataFrame({"vector": vectors}).to_pandas(),
    ):
        result = tillwise.cluster(source)
        assert result.summary["input"]["features"] == "embeddings"
        assert compute_adjusted_rand(result, expected_labels) == 1


def test_products_are_clustered_by_shared_buyers(transactions):
    result = tillwise.cluster(transactions.lines, products=True, k=4)
    joined = result.rows.join(transactions.products, left_on="product", right_on="sku").filter(
        pl.col("aisle") != "Staples"
    )
    assert adjusted_rand_score(joined["segment"], joined["aisle"]) == 1


@pytest.mark.parametrize("texts", [["same"], ["same", "Same!"], ["a", "b"], ["👍", "👎", "ok"]])
def test_cluster_accepts_one_to_three_texts(texts, tmp_path):
    result = tillwise.cluster(pl.DataFrame({"t": texts}), text="t")
    assert result.rows["segment"].null_count() == 0
    assert result.save(tmp_path).exists()


def test_report_escapes_user_text():
    texts = ["<script>alert(1)</script>", "<img src=x>", "=1+1", "{{ 7*7 }}"] * 5
    for options in {"text": "<b>"}, {"category": "<b>"}:
        report = tillwise.cluster(pl.DataFrame({"<b>": texts}), k=3, **options).report
        assert not any(tag in report for tag in ("<script", "<img", "<b>"))
        assert "&lt;script&gt;" in report


@pytest.mark.parametrize(
    ("content", "options", "expected_pattern"),
    [
        (
            "t,n\na,1\nA,2\nb,3\n",
            {"text": "t", "k": 3},
            "from 1 to 2, not 3: there are 2 distinct texts",
        ),
        ("t,n\na,1\nb,3\n", {"k": 0}, "from 1 to 2"),
        ("t,n\n,1\n-,3\n", {"text": "t"}, "no text in the column"),
        ("t,n\na,1\nb,3\n", {"text": "comment"}, "Its columns are: t, n"),
        ("t,n\na,1\nb,3\n", {"k": 2, "threshold": 1}, "not both"),
        ("t,n\na,1\nb,3\n", {"linkage": "ward", "metric": "cosine"}, "needs the Euclidean metric"),
        ("t,n\na,1\nb,3\n", {"metric": "nearness"}, "nearness"),
        ("t\n" + "".join(f"text {n}\n" for n in range(30)), {}, "free text.*--text"),
        (
            "k,n\n" + "".join(f"a,{n * n}\n" for n in range(30)) + "b,about 4\n",
            {},
            "line 32.*--category",
        ),
    ],
)
def test_invalid_input_raises_descriptive_error(write_file, content, options, expected_pattern):
    with pytest.raises(InputError) as raised:
        tillwise.cluster(write_file(content), **options)
    assert re.search(expected_pattern, raised.value.cli_message)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"threshold": float("nan")}, "`threshold` must be a finite number, got nan"),
        ({"k": 2, "threshold": 1}, "`k=2` or `threshold=1`, not both"),
        ({"text": "t", "products": True}, "`text='t'` or `products=True`, not both"),
    ],
)
def test_options_are_validated_on_construction(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ClusterOptions(**options)


def test_signature_lists_cluster_options_before_shared_options():
    assert list(inspect.signature(tillwise.cluster).parameters)[:3] == ["data", "text", "products"]
