"""Evasion attacks: the nearest point that a classifier gets wrong."""

from advrepro.attacks.contract import Result, Status
from advrepro.attacks.cube import cube
from advrepro.attacks.exact import accuracy_curve, certified_accuracy, exact
from advrepro.attacks.hsja import hsja
from advrepro.attacks.lt import lt
from advrepro.attacks.milp import milp
from advrepro.attacks.opt import opt
from advrepro.attacks.sign_opt import sign_opt

__all__ = [
    "Result",
    "Status",
    "accuracy_curve",
    "certified_accuracy",
    "cube",
    "exact",
    "hsja",
    "lt",
    "milp",
    "opt",
    "sign_opt",
]
