"""Decode feature files with a Kaldi model or, with no model, files of scores.

python scripts/decode_features.py home.wfst examples/commands.npz
python scripts/decode_features.py tri1.wfst feats.scp --model exp/tri1 --utt2spk utt2spk
"""

import argparse

from wfst_asr import Decoder, read_inputs

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("graph")
parser.add_argument("inputs", nargs="+", help="ark, scp, .npy or .npz files")
parser.add_argument("--model", help="a GMM folder")
parser.add_argument("--utt2spk", help="normalise the features of each speaker together")
args = parser.parse_args()

decoder = Decoder(args.graph, model=args.model, lattice_beam=0)  # the words alone need no alternatives
for key, result in decoder.decode_all(read_inputs(args.inputs, utt2spk=args.utt2spk)):
    print(key, result.text)
