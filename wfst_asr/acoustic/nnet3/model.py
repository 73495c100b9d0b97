"""An nnet3 acoustic model."""

from pathlib import Path

from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.hmm_model import HmmModel, read_number
from wfst_asr.acoustic.nnet3.folder import Nnet3Folder, find_mdl
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import FormatError
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.io.files import StrPath
from wfst_asr.io.kaldi_objects import reading_object


class Nnet3Model(HmmModel):
    """`folder` has the decoding and endpoint options. The network is read only when it is first needed."""

    def __init__(self, folder: StrPath) -> None:
        root = Path(folder)
        if not (mdl := find_mdl(root)):
            raise FormatError(f"{root}: there is no final.mdl here; name the folder of a Kaldi or Vosk model")
        with reading_object(mdl) as reader:
            super().__init__(PhoneUnits.load(mdl.parent, TransitionModel.read(reader)))
        self.name, self.folder = str(root), Nnet3Folder.find(root, self.units.is_chain)
        self.graph_folder, self.rescore_folder = self.folder.graph_folder, self.folder.rescore_folder
        self.front_end = FrontEnd.load(self.folder.features) if self.folder.features else None
        self.sample_rate = self.front_end.sample_rate if self.front_end else None
        self.subsampling = self.folder.subsampling or (None if self.units.is_chain else 1)
        shift = read_number(root / "frame_shift") or (self.front_end.frame_shift if self.front_end else None)
        self.frame_shift = shift * self.subsampling if shift and self.subsampling else None
