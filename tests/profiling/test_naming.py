import unicodedata

import pytest

from tillwise.profiling.naming import deduplicate_names, join_phrases, name_segments


def name_segment(*labels, is_category_level=False):
    return name_segments([[(label, 1.0) for label in labels]], is_category_level)[0]


def test_name_segments_prefers_shared_phrases_to_colours_and_sizes():
    bags = ["LUNCH BAG RED", "RED LUNCH BAG SPOTTY", "SET OF 3 LUNCH BAG OWL"]
    mats = [f"RED DOORMAT {animal}" for animal in ("CAT", "DOG", "FOX", "HEN")]
    assert name_segment(*bags, *mats) == "Doormat, lunch bag"


def test_name_segments_does_not_split_codes_categories_or_japanese():
    assert name_segment("85123A", "22423") == "Products 85123A, 22423"
    assert (
        name_segment("BEERS/ALES", "BAG SNACKS", is_category_level=True) == "Beers/ales, bag snacks"
    )
    assert name_segment("緑茶おにぎり") == "緑茶おにぎり"


def test_deduplicate_names_appends_segment_number():
    names = name_segments([[("Tea", 1.0)], [("Tea", 2.0)], []], False)
    assert deduplicate_names(names) == ["Tea", "Tea (2)", "Like the rest"]


@pytest.mark.parametrize("word", ["crème", "बिस्कुट", "น้ำดื่ม"])
def test_name_segments_keeps_combining_marks_in_words(word):
    labels = [unicodedata.normalize("NFD", f"{word} {size}") for size in (100, 250, 500, 750)]
    assert name_segment(*labels) == word.capitalize()


def test_join_phrases_does_not_truncate_before_a_combining_mark():
    assert join_phrases(["कि" * 10], max_length=8) == "किकि..."


def test_name_segments_prefers_a_kind_of_product_to_a_more_frequent_motif():
    holders = [f"{style} T-LIGHT HOLDER" for style in ("ZINC", "HEART JAR", "GLASS")]
    hearts = ["HEART OF WICKER", "SLATE HEART CHALKBOARD", "GINGHAM HEART", "HEART FILIGREE DOVE"]
    phrases = name_segment(*holders, *hearts).lower().split(", ")
    assert phrases[0] == "t-light holder"
    assert "heart" not in phrases


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["SCOTTIE HOT WATER BOTTLE", "HOT WATER BOTTLE KEEP CALM"], "Hot water bottle"),
        (["SOFT DRINKS 12/18&15PK CAN CAR"], "Soft drinks"),
        (["CANDY BARS (SINGLES)(INCLUDING"], "Candy bars"),
        (["MISC", "MISC", "RED", "SET", "5978656", "ICE CREAM 500ML"], "Ice cream"),
        (["SFT DRNK SNGL SRV", "SFT DRNK SNGL SRV", "NEWSPAPER"], "Newspaper, sft drnk sngl srv"),
        (
            [
                "DAIRY DESSERTS AND PUDDINGS RE",
                "FROZEN PIZZA AND PIZZA ROLL SN",
                "POTATO CHIPS AND TORTILLA CHIP",
            ],
            "Dairy desserts, frozen pizza, potato chips",
        ),
    ],
)
def test_name_segments_omits_fragments_pack_sizes_and_codes(labels, expected):
    assert name_segment(*labels) == expected


def test_name_segments_uses_categories_only_if_few_distinctive_ones_carry_the_score():
    labels = [["Brie", "Feta", "Gouda"], ["Ale", "Stout", "Lager"], ["Figs", "Kale", "Soap"]]
    products = [[(label, 1.0) for label in top] for top in labels]
    categories = [["CHEESE", "CHEESE", None], ["MISC", "MISC", "BEER"], ["FRUIT", None, None]]
    expected = ["Cheese", "Ale, stout, lager", "Figs, kale, soap"]
    assert name_segments(products, False, categories) == expected
    for category in "GROCERY", "MISC":
        assert name_segments(products, False, [[category] * 3] * 3)[0] == "Brie, feta, gouda"


def test_name_segments_gives_segments_with_the_same_top_phrase_distinct_names():
    products = [[("Tea", 9.0), ("Scones", 1.0)], [("Tea", 9.0), ("Lemons", 1.0)]]
    others = [[(label, 1.0)] for label in ("Beer", "Soap", "Rice")]
    assert name_segments(products + others, False)[:2] == ["Tea", "Lemons"]
