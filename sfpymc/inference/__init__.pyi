from .fitting import ConvergenceWarning as ConvergenceWarning
from .fitting import fit as fit
from .flat import FlatModel as FlatModel
from .nuts import Nuts as Nuts
from .result import Fit as Fit
from .result import load as load
