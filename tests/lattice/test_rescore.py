import pickle

import numpy as np
import pytest
from lattice_support import (
    LETTERS,
    TEXT,
    TINY_TEXT,
    WIDE,
    compiled,
    letter_graph,
    ngram,
    noise,
    said,
    sentence_cost,
    sounds,
    tiny_graph,
)

from wfst_asr import Decoder, FormatError, UnsupportedError
from wfst_asr.context.rarity import unigram_costs
from wfst_asr.fusion.rescore import Rescorer

HATS = (*TEXT, *["the hat sat on a zed"] * 20)
TORN = said("the cat sat", doubts={4: ("h", 0.2)})


def listed(result, count=8):
    results = result.nbest(count)
    return [each.text for each in results], pytest.approx([each.cost for each in results], abs=1e-3)


@pytest.mark.parametrize("nbest", [None, 5000])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["characters", "pieces"])
def test_rescoring_a_unigrams_lattice_is_decoding_with_the_trigram(kind, seed, nbest):
    options = {**WIDE, "closed_vocabulary": True, "lm_weight": 1.5, "word_bonus": 0.4}
    scores = noise(seed, 8, tiny_graph(kind).topology.n_columns)
    first, direct = (Decoder(tiny_graph(kind, order), **options).decode(scores) for order in (1, 3))
    texts, costs = listed(Rescorer(ngram(TINY_TEXT, 3), nbest=nbest).rescore(first))
    assert texts == [each.text for each in direct.nbest(8)]
    assert costs == [each.cost for each in direct.nbest(8)]


def test_the_weight_moves_costs_part_of_the_way_and_passes_can_be_chained():
    first = Decoder(letter_graph(), lm_weight=0.5).decode(TORN)
    half = Rescorer(ngram(HATS), weight=0.5, word_bonus=1).rescore(first)
    words, before = half.text.split(), {each.text: each.cost for each in first.nbest(5)}
    change = sentence_cost(ngram(HATS), words) - sentence_cost(ngram(TEXT), words)
    assert (first.text, half.text) == ("the cat sat", "the hat sat")
    assert half.cost == pytest.approx(before[half.text] + 0.25 * change - 3, abs=1e-3)
    assert [word[1:5] for word in half.words] == [word[1:5] for word in first.words]
    assert pickle.loads(pickle.dumps(half)).words == half.words
    assert Rescorer(ngram(TEXT), word_bonus=-1).rescore(half).cost == pytest.approx(first.cost, abs=1e-3)


def test_a_spelled_out_word_gets_the_cost_of_a_model_that_knows_it():
    first = Decoder(letter_graph()).decode(said("the hat sat on a zod", doubts={18: ("e", 1.5)}))
    assert (first.words[-1].text, Rescorer(ngram(HATS)).rescore(first).words[-1].text) == ("zod", "zed")


def test_a_requests_own_words_keep_their_costs():
    first = Decoder(letter_graph()).decode(said("call zod", doubts={6: ("e", 1.5)}), words=["Zod"])
    assert Rescorer(ngram(HATS)).rescore(first).text == "call Zod"


def biased_graph(kind, folder):
    (grammar := folder / "g.txt").write_text("\n".join((*TINY_TEXT, "a b a", "b ab", "a ba", "a", "b a")))
    sources = {"grammar": grammar} if "grammar" in kind else {"lm": ngram(TINY_TEXT), "static": "static" in kind}
    return compiled(**sounds(kind.split()[0]), **sources)


def bonus_of(text, bias, graph):
    """By the manual's formula."""
    total, words = 0.0, text.split()
    for phrase, weight in bias.items():
        parts = phrase.split()
        count = sum(words[i : i + len(parts)] == parts for i in range(len(words)))
        first, *others = (len(graph.lexicon.variants([part], {}).labels) for part in parts)
        lengths, defaults = [first, *(max(0.5, n - 3) for n in others)], graph.model_defaults
        paid = [max(n - defaults.bias.slack, n / 4) / (1 + n / defaults.bias.half) for n in lengths]
        shares = [defaults.bias.grammar_share] * len(parts)
        if graph.topology.is_peaky and graph.language.name == "n-gram":
            costs = unigram_costs(graph, parts, graph.words.find_all(parts)) + 4 * (np.arange(len(parts)) > 0)
            shares = np.clip((costs - 6) / (defaults.bias.rare_cost - 6), 0.1, 1)
        each = defaults.bias.per_unit * np.dot(shares, paid)
        each *= 1 if graph.topology.is_peaky else defaults.ngram.lm_weight
        total += count * weight * (each if weight > 0 else 2 * graph.defaults.beam)
    return total


@pytest.mark.parametrize("neural", [False, True])
@pytest.mark.parametrize("bias", [{"a b": 0.3, "b a ab": 0.2}, {"ba": 0.2, "a": -0.05}])
@pytest.mark.parametrize("language", ["n-gram", "static", "grammar"])
@pytest.mark.parametrize("model", ["characters", "pieces", "hmm"])
def test_a_rescored_sentence_keeps_its_bias_bonuses(model, language, bias, neural, tmp_path, request):
    graph = biased_graph(f"{model} {language}", tmp_path)
    lm = request.getfixturevalue("causal")[0] if neural else ngram(("b b a", "ab aa ba bb", "a a b"), 3)
    rescorer, scores = Rescorer(lm, weight=1, nbest=60 if neural else None), noise(1, 6, graph.topology.n_columns)
    decoder = Decoder(graph, **WIDE, closed_vocabulary=True, reject_threshold=1e9)
    plain, biased = (
        {each.nearest: each.cost for each in rescorer.rescore(decoder.decode(scores, bias=given)).nbest(60)}
        for given in (None, bias)
    )
    bonuses = {text: bonus_of(text, bias, graph) for text in plain.keys() & biased.keys()}
    assert any(bonuses.values())
    assert {text: plain[text] - biased[text] for text in bonuses} == pytest.approx(bonuses, abs=1e-2)


def test_a_spelled_out_word_stays_suppressed():
    scores, decoder = said("the hat sat on a zed", doubts={18: ("o", 7)}), Decoder(letter_graph(), beam=20)
    first = decoder.decode(scores, bias={"zed": -0.1})
    plain, biased = (Rescorer(ngram(HATS)).rescore(each) for each in (decoder.decode(scores), first))
    assert (plain.text, biased.text) == (first.text, "the hat sat on a zed")
    assert biased.cost - plain.cost == pytest.approx(0.1 * 2 * letter_graph().defaults.beam, abs=1e-2)


def test_a_grammars_result_gets_the_meaning_of_its_new_best(tmp_path):
    (tmp_path / "g.gram").write_text("#JSGF V1.0; grammar g; public <s> = the (cat {n=1} | hat {n=2}) sat;")
    first = Decoder(compiled(tokens=LETTERS, grammar=tmp_path / "g.gram")).decode(TORN)
    assert (first.tags, Rescorer(ngram(HATS)).rescore(first).tags) == ({"n": 1}, {"n": 2})


def test_the_command_line_rescores_with_text_or_a_graph(cli, tmp_path):
    letter_graph().save(tmp_path / "first.wfst"), letter_graph(HATS).save(tmp_path / "hats.wfst")
    (tmp_path / "hats.txt").write_text("\n".join(HATS).upper())
    np.save(tmp_path / "u1.npy", TORN)
    for lm in ("hats.txt", "hats.wfst"):
        done = cli("decode", tmp_path / "first.wfst", tmp_path / "u1.npy", "--rescore", tmp_path / lm)
        assert done.stdout == "u1 the hat sat\n"


def test_what_cannot_be_rescored_is_refused(tmp_path):
    with pytest.raises(FormatError, match="OWNER/MODEL"):
        Rescorer(tmp_path / "missing.arpa")
    with pytest.raises(FormatError, match="weight"):
        Rescorer(ngram(HATS), weight=float("nan"))
    with pytest.raises(UnsupportedError, match="before it is pickled"):
        Rescorer(ngram(HATS)).rescore(pickle.loads(pickle.dumps(Decoder(letter_graph()).decode(TORN))))


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    """The folder of a GPT-2 with random weights, whose tokens are characters."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import tokenizers

    folder, characters = tmp_path_factory.mktemp("gpt"), ["<s>", *" .'TIAabcdefghijklmnopqrstuvwxyz"]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(characters)}, []))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>")
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(characters), n_positions=24, n_embd=16, n_layer=2, n_head=2, initializer_range=0.5
    )
    network = transformers.GPT2LMHeadModel(config).eval()
    network.save_pretrained(folder), tokenizer.save_pretrained(folder)

    def cost(text):
        ids = torch.tensor([0, *map(characters.index, text)])
        return -float(network(ids[None, :-1]).logits[0].detach().log_softmax(-1)[range(len(text)), ids[1:]].sum())

    return folder, cost


def test_a_tree_of_sentences_costs_what_each_does_alone(causal):
    folder, cost = causal
    model = Rescorer(folder).lm
    short, other, empty, long = model.word_costs([["THE", "CAT"], ["THE", "I'M", "A"], [], ["A"] + ["HAT"] * 8])
    assert model._takes_trees
    assert short.cumsum() == pytest.approx([cost("The"), cost("The cat"), cost("The cat.")], abs=1e-3)
    assert (other.sum(), empty.sum()) == pytest.approx((cost("The I'm a."), cost(".")), abs=1e-3)
    text = "A" + " hat" * 8 + "."
    assert long.sum() == pytest.approx(cost(text[:24]) + cost(text[24:]), abs=1e-3)


def test_a_causal_model_reorders_the_best_sentences(causal):
    folder, cost = causal
    scores = said("the cat sat", doubts={4: ("h", 0.2), 8: ("m", 1)})
    first = Decoder(letter_graph(), lm_weight=0.5, closed_vocabulary=True).decode(scores)
    expected = sorted(
        (r.cost + 0.5 * (cost(r.text.capitalize() + ".") - sentence_cost(ngram(TEXT), r.text.split())), r.text)
        for r in first.nbest(4)
    )
    texts, costs = listed(Rescorer(folder, weight=1, nbest=4).rescore(first))
    assert texts == [text for _, text in expected] != [each.text for each in first.nbest(4)]
    assert costs == [total for total, _ in expected]
