"""Makes sure that a model's scores mean what a graph takes them to mean."""

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.fingerprint import fingerprint
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.model import ModelLike, load_model
from wfst_asr.acoustic.neural import CtcModel
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph


def matching_model(graph: Graph, source: ModelLike) -> AcousticModel:
    model, cause = load_model(source), None
    names = graph.sounds.unit_names() if graph.sounds else None
    if isinstance(model, GmmModel):
        if graph.is_ctc or model.transitions.n_pdfs != graph.topology.n_columns:
            cause = f"it has {model.transitions.n_pdfs} pdfs, and the graph reads {graph.topology.n_columns} columns"
        elif graph.model_id is not None and graph.model_id != fingerprint(model):
            cause = "it has other phones or another tree"
    elif isinstance(model, CtcModel) and names is not None:
        pairs = enumerate(zip(model.tokens, names, strict=False))
        column = next((i for i, (ours, theirs) in pairs if ours.lower() != theirs.lower() and i != model.blank), None)
        if column is not None:
            cause = f"its column {column} is {model.tokens[column]!r}, and the graph's is {names[column]!r}"
    if cause:
        raise FormatError(f"{graph.path} was compiled for another model than this: {cause}; compile it for this one")
    return model
