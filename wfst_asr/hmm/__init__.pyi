from .chain import MarkovChain as MarkovChain
from .discrete import Discrete as Discrete
from .gaussians import Gaussians as Gaussians
from .mixtures import Mixtures as Mixtures
from .model import HMM as HMM
