import pytest
from search_support import CHARACTERS, speak

from wfst_asr import Decoder, FormatError, compile_graph
from wfst_asr.lm.arpa import read_arpa
from wfst_asr.lm.corpus import Corpus


def sentences(path, **options):
    corpus = Corpus.read(path, **options)
    return " ".join(corpus.words[word] for ids in corpus.tokens for word in ids).replace(" </s>", "|")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lock the door. Open the door!\nCall my sister?", "lock the door| open the door| call my sister|"),
        ('"Stop!" he said. So did I. Anna met Anna.', "stop he said| so did I| Anna met Anna|"),
        ("Mr. J. Lee’s well-known lab—twice...", "mister J Lee's well known lab twice|"),
        ("Pay $5 million by May 3, 1984.", "pay five million dollars by may third nineteen eighty four|"),
        ("It\xa0costs\xa0$5\xa0now.", "it costs five dollars now|"),
        ("IT WAS 1984.", "IT WAS NINETEEN EIGHTY FOUR|"),
        ("Call $contact, [noise] now.", "call $contact [noise] now|"),
        ("It is. It was\nnot so. And it\nis.", "it is| it was not so| and it is|"),
        ("你好，世界。打给 $联系人 吧！", "你 好 世 界| 打 给 $联系人 吧|"),
        ("नमस्ते दुनिया। ठीक है।", "नमस्ते दुनिया| ठीक है|"),
        ("Get 'em ice-cream\nget AH0 at a.m.", "Get 'em ice-cream| get AH0 at a.m.|"),  # not prose
        ("1 22\n3", "1 22| 3|"),
    ],
)
def test_prose_becomes_spoken_sentences(write, text, expected):
    assert sentences(write("text", text)) == expected


def test_a_class_is_found_in_prose(write):
    classes = {"$x": ["anna", "Room 101"]}
    assert sentences(write("text", "Call Anna. Go to Room 101, now!"), classes=classes) == "call $x| go to $x now|"


def test_prose_trains_the_model_of_its_clean_text(cli, write, tmp_path):
    def train(text, *options):
        assert not cli("lm", "train", write("text", text), "-o", tmp_path / "lm.arpa", *options).exit_code
        model = read_arpa(tmp_path / "lm.arpa")
        return dict(zip(model.words, model.cost[model.level(1)].tolist(), strict=True))

    assert train("Lock 2 doors. Lock it!") == pytest.approx(train("lock two doors\nlock it"))
    assert "zwei" in train("Lock 2 doors.", "--language", "de")
    assert {"Lock", "2", "doors."} < train("Lock 2 doors.", "--verbatim").keys()


def test_a_model_that_writes_digits_keeps_them_and_hears_either_form():
    tokens = [*CHARACTERS, *"0123456789"]
    decoder = Decoder(compile_graph(tokens=tokens, lm=["Go to room 12, now."]), closed_vocabulary=True)
    assert {decoder.decode(speak(f"room {said} now", tokens)).text for said in ("12", "twelve")} == {"room 12 now"}


def test_listed_words_stay_whole():
    graph = compile_graph(tokens=CHARACTERS, lm=["Play U2, now."], words={"U2": "you too"})
    assert Decoder(graph).decode(speak("play you too now")).text == "play U2 now"


def test_sentences_must_be_strings():
    for source in ("lm", "grammar"):
        with pytest.raises(FormatError, match=f"{source}:2: 5 is not text"):
            compile_graph(tokens=CHARACTERS, **{source: ["a", 5]})
