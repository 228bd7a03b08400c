"""A toy: flip labels, by hand or by an attack, and watch the SVM's boundary move."""

from io import BytesIO

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.svm import SVC

from advrepro import flips
from advrepro.experiments.flip_draws import Draw
from advrepro.plots.flips import FLIP_LOOKS, LEARNERS, boundary
from advrepro.plots.style import RED

ATTACKS = ("alfa", "furthest", "nearest", "uniform")


class FlipToy:
    """Controls beside a picture of a two-dimensional draw. Display `widget`."""

    def __init__(self, draw: Draw) -> None:
        self.draw = draw
        self.by_hand: set[int] = set()
        kernels = [(LEARNERS[name], name) for name in ("rbf", "linear")]
        attacks = [(FLIP_LOOKS[name].label, name) for name in ATTACKS]
        self.kernel = ipywidgets.Dropdown(options=kernels, description="kernel")
        self.attack = ipywidgets.Dropdown(options=attacks, description="attack")
        self.budget = ipywidgets.IntSlider(10, max=len(draw.y) // 2, description="its flips")
        self.across = ipywidgets.FloatSlider(2, max=4, description="pointer x")
        self.up = ipywidgets.FloatSlider(2, max=4, description="pointer y")
        self.flip = ipywidgets.Button(description="Flip boxed point")
        self.undo = ipywidgets.Button(description="Undo my flips")
        self.picture = ipywidgets.Image(format="png", width=400, height=400)

        settings = [self.kernel, self.attack, self.budget, self.across, self.up]
        for control in settings:
            control.observe(lambda _: self.refresh(), "value")
        self.flip.on_click(lambda _: self.set_by_hand(self.by_hand ^ {self.pointed_row()}))
        self.undo.on_click(lambda _: self.set_by_hand(set()))
        controls = ipywidgets.VBox([*settings, ipywidgets.HBox([self.flip, self.undo])])
        self.widget = ipywidgets.HBox([self.picture, controls], layout={"flex_flow": "row wrap"})

        # Outside pyplot and with a fixed layout, a frame costs a fraction of a new figure.
        self._figure = Figure(figsize=(4, 4), dpi=100)
        self._figure.set_layout_engine("none")
        self._ax = self._figure.add_axes((0.05, 0.02, 0.9, 0.9))
        self.refresh()

    def pointed_row(self) -> int:
        """The training row nearest to the pointer."""
        return int(np.hypot(*(self.draw.X - [self.across.value, self.up.value]).T).argmin())

    def set_by_hand(self, rows: set[int]) -> None:
        """Flip these rows, on top of what the attack does."""
        self.by_hand = rows
        self.refresh()

    def paint(self, ax: Axes) -> None:
        """Draw the present state, in the widget or as a still picture."""
        X, y, X_test, y_test = self.draw
        svm = SVC(kernel=self.kernel.value, gamma="auto")
        seed = {"random_state": 0} if self.attack.value == "uniform" else {}
        labels = getattr(flips, self.attack.value)(X, y, self.budget.value, svm, **seed).y
        labels[list(self.by_hand)] *= -1
        model, flipped = flips.retrain(svm, X, labels), np.flatnonzero(labels != y)
        boundary(ax, model, X, labels, flipped)
        across, up = X[self.pointed_row()]
        ax.scatter(across, up, s=150, marker="s", facecolors="none", edgecolors=RED)
        ax.set_title(f"{len(flipped)} flipped, test error {1 - model.score(X_test, y_test):.1%}")

    def refresh(self) -> None:
        """Retrain, and redraw the widget's picture."""
        for artist in list(self._ax.collections):
            artist.remove()
        self.paint(self._ax)
        buffer = BytesIO()
        self._figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
        self.picture.value = buffer.getvalue()
