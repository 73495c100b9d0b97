from .align.aligner import Aligner as Aligner
from .align.aligner import Alignment as Alignment
from .compile import compile_graph as compile_graph
from .context import Context as Context
from .context import add_words as add_words
from .decoder import Decoder as Decoder
from .decoder import Stream as Stream
from .errors import FormatError as FormatError
from .errors import InputWarning as InputWarning
from .errors import UnsupportedError as UnsupportedError
from .errors import WfstAsrError as WfstAsrError
from .evaluate.explanation import Explanation as Explanation
from .evaluate.explanation import explain as explain
from .evaluate.tuning import Tuning as Tuning
from .evaluate.tuning import tune as tune
from .graph import Graph as Graph
from .graph import Options as Options
from .graph.info import graph_info as graph_info
from .io.inputs import read_inputs as read_inputs
from .openfst import export_fst as export_fst
from .openfst import import_fst as import_fst
from .result import Match as Match
from .result import Phone as Phone
from .result import Result as Result
from .result import Word as Word

__version__: str
