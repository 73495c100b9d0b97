import pytest

from wfst_asr import writing


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("¿Qué?", "Qué"),
        ("你好，灯。", "你好 灯"),
        ("बंद करो।", "बंद करो"),
        ("كَتَبَ؟", "كتب"),
        ("שָׁלוֹם", "שלום"),
        ("\u200fمی\u200cروم", "میروم"),
        ("co\u00adop R&D it’s", "coop R&D it’s"),
        ("ที่นี่", "ที่นี่"),
    ],
)
def test_marks_are_not_said(written, said):
    assert writing.as_said(written).strip() == said


@pytest.mark.parametrize(
    "clusters",
    ["今 日 は 「晴 れ」。 OK, 雨", "きょ う コー ヒー", "เรี ย น ภา ษา ไท ย", "ខ្ញុំ ទៅ", "한국어", "नमस्ते", "U.S.A."],
)
def test_unspaced_scripts_part_between_clusters(clusters):
    assert writing.split_clusters(clusters.replace(" ", "")) == clusters.split()


def test_only_unsegmented_text_is_segmented():
    assert writing.segmented("明天 再 来\n他 在 学校\n") == "明天 再 来\n他 在 学校\n"
    assert [line.split() for line in writing.segmented("我听music\n学校").split("\n")] == [
        ["我", "听", "music"],
        ["学", "校"],
    ]


def test_words_are_joined_as_their_script_has_it():
    assert writing.join_words(["我", "想。", "听", "pop", "music", "한국", "어"]) == "我想。听 pop music 한국 어"
