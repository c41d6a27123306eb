"""The quality of `cluster --text`, beside TF-IDF with k-means."""

import re
from collections import Counter, defaultdict

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score

import tillwise
from benchmarks.problems import load_banking77
from tillwise.datasets.survey import make_answers

PEERS = ["scikit-learn"]
_ENGLISH = [{}, {"stop_words": "english", "sublinear_tf": True}]
_JAPANESE = [
    {"analyzer": "char", "ngram_range": span, "sublinear_tf": True} for span in [(1, 2), (2, 3)]
]


def run(data_directory):
    for name, texts, labels in load_corpora(data_directory):
        k, table = len(set(labels)), pl.DataFrame({"text": texts})

        def cluster_texts(features, table=table, k=k):
            for seed in range(3):
                yield (
                    tillwise.cluster(table, text="text", k=k, text_features=features, seed=seed)
                    .rows["segment"]
                    .fill_null(0)
                )

        def compute_mean_nmi(labelings, labels=labels):
            return np.mean(
                [normalized_mutual_info_score(labels, labeling) for labeling in labelings]
            )

        matrices = (
            TfidfVectorizer(**s).fit_transform(texts)
            for s in (_JAPANESE if "Japanese" in name else _ENGLISH)
        )
        peer = max(
            compute_mean_nmi([KMeans(k, random_state=seed).fit_predict(X) for seed in range(3)])
            for X in matrices
        )
        scores = {
            "TF-IDF, k-means": peer,
            "published form": compute_mean_nmi(cluster_texts("words")),
            "default": compute_mean_nmi(cluster_texts("letters")),
        }
        yield {
            "corpus": name,
            "texts": f"{len(texts):,}",
            "k": k,
            **{n: f"{s:.3f}" for n, s in scores.items()},
        }


def load_corpora(data_directory):
    answers = make_answers().drop_nulls()
    yield "made-up answers", answers["answer"].to_list(), answers["theme"].to_list()
    if data_directory:
        queries = load_banking77(data_directory)
        yield "Banking77 (short)", queries["text"].to_list(), queries["category"].to_list()
    if data_directory and (data_directory / "nltk_data").exists():
        yield from load_nltk_corpora(data_directory / "nltk_data" / "corpora")


def load_nltk_corpora(directory):
    def read_labelled_files(corpus):
        rows = [line.split() for line in (directory / corpus / "cats.txt").read_text().splitlines()]
        return [
            ((directory / corpus / row[0]).read_text("latin1"), row[1])
            for row in rows
            if len(row) == 2
        ]

    stories = read_labelled_files("reuters")
    topics = [topic for topic, _ in Counter(topic for _, topic in stories).most_common(10)]
    chosen = [story for topic in topics for story in [s for s in stories if s[1] == topic][:300]]
    yield "Reuters, ten topics (long)", *map(list, zip(*chosen, strict=True))
    texts, genres = zip(*read_labelled_files("brown"), strict=True)
    yield "Brown (long)", [re.sub(r"/\S+", "", text) for text in texts], list(genres)

    sentences, posts = [], defaultdict(str)
    for path in sorted((directory / "knbc" / "corpus2").iterdir()):
        for line in path.read_text("euc-jp", errors="replace").splitlines():
            name, sentence = line.split("\t")[:2]
            # A post's title starts with its topic, in brackets.
            sentences.append((re.sub("^［.*?］", "", sentence), path.stem))
            posts[name.split("-")[0], path.stem] += sentences[-1][0]
    yield "KNB posts (Japanese)", list(posts.values()), [topic for _, topic in posts]
    yield "KNB sentences (Japanese)", *map(list, zip(*sentences, strict=True))
