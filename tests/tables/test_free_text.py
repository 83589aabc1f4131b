"""Columns of free text."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import vicinal
from vicinal import TableClassifier, TableRegressor

ENGLISH = {
    "filler": ["please", "you", "me", "about", "the", "my", "a", "for", "today", "now"],
    "money": ["balance", "account", "transfer", "payment", "deposit"],
    "travel": ["flight", "hotel", "luggage", "ticket", "airport"],
    "food": ["recipe", "dinner", "pasta", "oven", "restaurant"],
}
CHINESE = {
    "filler": ["请问", "可以", "告诉", "我们", "关于", "今天", "现在", "谢谢", "一下", "这个"],
    "money": ["余额", "账户", "转账", "付款", "存款"],
    "travel": ["航班", "酒店", "行李", "机票", "机场"],
    "food": ["菜谱", "晚饭", "面条", "烤箱", "餐厅"],
}


def messages(n_rows, words=ENGLISH, seed=0):
    random, space = np.random.default_rng(seed), " " if words is ENGLISH else ""
    topics = random.choice(["money", "travel", "food"], n_rows)
    chosen = ([*random.choice(words["filler"], 4), *random.choice(words[t], 3)] for t in topics)
    return pd.DataFrame(
        {"text": [space.join(random.permutation(c)) for c in chosen], "topic": topics}
    )


@pytest.mark.parametrize("words", [ENGLISH, CHINESE], ids=["English", "Chinese"])
@pytest.mark.parametrize("adjust", [True, False])
def test_sentences_alone_predict_their_labels(words, adjust):
    model = TableClassifier(adjust=adjust).fit(messages(300, words), "topic")
    assert model.summary().columns.loc["text", "read_as"] == "text"
    assert model.score(messages(200, words, seed=1), "topic") > 0.95


def test_sentences_that_are_declared_a_category_are_still_read_as_text():
    model = TableClassifier().fit(messages(300).astype("category"), "topic")
    assert model.score(messages(200, seed=1), "topic") > 0.95


def test_single_words_are_text_only_if_declared_and_codes_never_are():
    table = messages(150).assign(text=lambda t: t["text"].str.replace(" ", ""))
    table["code"] = [f"{row} May 2020 10:30" for row in range(150)]
    with pytest.raises(ValueError, match=r"'text': identifier, 'code': identifier"):
        TableClassifier().fit(table, "topic")
    columns = TableClassifier().fit(table.astype("category"), "topic").summary().columns
    assert columns["read_as"].tolist() == ["text", "category"]


def test_text_and_numbers_work_together():
    table = messages(900).assign(size=np.random.default_rng(1).normal(size=900))
    table["y"] = table.pop("topic").map({"money": -1, "travel": 0, "food": 1}) + table["size"]
    model = TableRegressor().fit(table[:600], "y")
    assert model.score(table[600:], "y") > 0.9  # Either column alone gives 0.6 at most.


@pytest.mark.parametrize("seed", range(3))
def test_useless_text_gets_no_weight(seed):
    random = np.random.default_rng(seed)
    table = messages(500, seed=seed).drop(columns="topic").assign(x=random.normal(size=500))
    table["y"] = table["x"] + random.normal(size=500) / 5 > 0
    model = TableClassifier().fit(table[:300], "y")
    assert model.column_weights_ == {"text": 0, "x": 1}
    without = TableClassifier(ignore="text").fit(table[:300], "y")
    assert model.score(table[300:], "y") > without.score(table[300:], "y") - 0.02
    assert (model.explain(table[:1])["share_text"] == 0).all()


def test_empty_texts_are_not_everyones_neighbours():
    table = messages(300)
    table.loc[:59, ["text", "topic"]] = None, "blank"
    model = TableClassifier().fit(table, "topic")
    assert model.score(messages(100, seed=1), "topic") > 0.95
    assert model.predict(pd.DataFrame({"text": [None, "", "?"]})).tolist() == ["blank"] * 3


def test_a_text_with_nothing_known_in_it_is_unusual():
    model = TableClassifier().fit(messages(300), "topic")
    assert model.unusualness(pd.DataFrame({"text": ["ЖЖЖ"]}))[0] == 1
    assert model.unusualness(pd.DataFrame({"text": [12345]}))[0] == 1


def test_a_stored_model_answers_the_same(tmp_path):
    table, new = (
        messages(300, seed=seed).assign(note=messages(300, seed=9)["text"]) for seed in (0, 1)
    )
    model = TableClassifier().fit(table, "topic")
    vicinal.save(model, tmp_path / "model")
    stored = vicinal.load(tmp_path / "model")
    assert stored.column_weights_ == {"text": 1, "note": 0}
    assert_frame_equal(
        stored.assess(new, proba=True), model.assess(new, proba=True), check_exact=True
    )
    assert_frame_equal(stored.assess(new[7:8]), model.assess(new)[7:8], check_exact=True)
