"""H and L of a model that comes with a graph, and perhaps with no tree or lexicon."""

import logging
from collections.abc import Callable
from pathlib import Path

import xxhash

from wfst_asr import recover
from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.cache import cached
from wfst_asr.compile.hmm import hmm_topology
from wfst_asr.graph import file
from wfst_asr.graph.defaults import DEFAULTS
from wfst_asr.graph.pronunciation import PhoneLexicon, lexicon_from_parts
from wfst_asr.graph.topology import Hmm
from wfst_asr.lexicon import LetterToSound, Lexicon, PhoneSet
from wfst_asr.recover.contexts import recover_tree
from wfst_asr.recover.folder import GraphFolder
from wfst_asr.recover.lexicon import recover_lexicon

G2P_WORDS = 60_000  # more take longer to learn from, and teach little

log = logging.getLogger(__name__)


def graph_folder_of(model: AcousticModel) -> GraphFolder:
    assert model.graph_folder and isinstance(model.units, PhoneUnits)
    return GraphFolder(model.graph_folder, model.units)


def cached_for(folder: GraphFolder, name: str, kind: str, build: Callable[[Path], None], *others: Path) -> Path:
    """Return the file that `build` writes from the folder, the model's HMMs and any `others`."""
    units, model = folder.units, folder.units.transitions
    hmms = xxhash.xxh3_128_hexdigest(b"".join(t.tobytes() for t in (model.tuples, model.destination, model.log_prob)))
    tree = units.has_tree and xxhash.xxh3_128_hexdigest(repr(units.tree).encode())
    settings = [kind, [path.name for path in folder.files], hmms, tree, units.has_phones and units.phones]
    code = sorted([*Path(recover.__file__).parent.glob("*.py"), *Path(__file__).parent.glob("own_*.py")])
    return cached(name, [*folder.files, *others, *code], settings, lambda entry: build(entry / name)) / name


def own_acoustics(folder: GraphFolder, kind: str) -> tuple[Hmm, PhoneLexicon]:
    """Recover them from the graph, or take them from the cache."""

    def build(path: Path) -> None:
        hmm, lexicon = _recovered(folder, kind)
        (hmm_settings, arrays), (lexicon_settings, groups) = hmm.parts(), lexicon.parts()
        file.write(path, {"hmm": hmm_settings, "lexicon": lexicon_settings}, {"hmm": arrays, **groups})

    _, settings, groups = file.read(cached_for(folder, "own-acoustics", kind, build))
    lexicon = lexicon_from_parts(settings["lexicon"], groups)
    assert isinstance(lexicon, PhoneLexicon)
    return Hmm.from_parts(settings["hmm"], groups["hmm"]), lexicon


def _recovered(folder: GraphFolder, kind: str) -> tuple[Hmm, PhoneLexicon]:
    log.info("Recovering the lexicon and the phones' contexts from %s, once", folder.path)
    units, paths, lexicon = folder.units, folder.paths, recover_lexicon(folder)
    phones = PhoneSet(folder.phones, folder.phones[paths.silence] if paths.silence else "", paths.place)
    tree = units.tree if units.has_tree else recover_tree(paths.contexts(), paths.model, phones.names, paths.place)
    hmm = hmm_topology(units.transitions, tree, phones, DEFAULTS[kind].self_loop_scale)
    log.info("Learning letter-to-sound rules from %s words", f"{len(lexicon):,}")
    return hmm, PhoneLexicon(lexicon, phones, LetterToSound.train(_sample(lexicon), phones))


def _sample(lexicon: Lexicon) -> Lexicon:
    """Return words from all over a large lexicon, and for each character some word that has it."""
    if len(lexicon) <= G2P_WORDS:
        return lexicon
    words = lexicon.words.tolist()
    rare = {character: word for word in words for character in word}
    chosen = dict.fromkeys([*words[:: len(words) // G2P_WORDS + 1], *rare.values()])
    return Lexicon.of(entry for word in chosen for entry in lexicon.lookup(word))
