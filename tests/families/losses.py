"""The losses by the names of their families, with three classes for the softmax."""

from jaxlasso.core.losses.classes import Logistic, Softmax
from jaxlasso.core.losses.poisson import Poisson
from jaxlasso.core.losses.squares import Squares

LOSSES = {loss.name: loss for loss in (Squares(), Poisson(), Logistic(), Softmax(3))}
