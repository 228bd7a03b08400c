"""A toy: move a point, and see its nearest adversarial cell with and without the defence."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from advrepro import attacks
from advrepro.experiments.attack_tour import cells_of
from advrepro.plots.cells import draw_cells, draw_nearest
from advrepro.plots.defense import NORM_NAMES


class CellToy:
    """Controls under the cells of a two-dimensional model and a defence. Display `widget`."""

    def __init__(self, model: Any, defense: Any, start: Sequence[float] = (0.5, 0.5)) -> None:
        self.models = {"no defence": model, "with the defence": defense}
        self.cells = {name: cells_of(each) for name, each in self.models.items()}
        self.sliders = [
            ipywidgets.FloatSlider(value, max=1, step=0.01, description=f"feature {axis}")
            for axis, value in enumerate(start)
        ]
        norms = [(name, norm) for norm, name in NORM_NAMES.items()]
        self.norm = ipywidgets.Dropdown(options=norms, description="norm")
        self.picture = ipywidgets.Image(format="png", width=700, height=380)
        for control in (*self.sliders, self.norm):
            control.observe(lambda _: self.refresh(), "value")
        self.widget = ipywidgets.VBox([self.picture, *self.sliders, self.norm])

        # The cells are drawn once, and each frame paints over a copy of them.
        figure = Figure(figsize=(7, 3.8), dpi=100)
        self._canvas, self._axes = FigureCanvasAgg(figure), figure.subplots(1, 2, sharey=True)
        self.paint_cells(self._axes)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)
        self.refresh()

    def nearest(self) -> pd.DataFrame:
        """Each model's nearest point with another label than it gives the sliders' point."""
        X, found = self._row()[None], {}
        for name, model in self.models.items():
            result = attacks.exact(model, X, model.predict(X), self.norm.value)
            found[name] = *result.X_adv[0], result.distance[0]
        return pd.DataFrame.from_dict(found, "index", columns=["across", "up", "distance"])

    def paint_cells(self, axes: Sequence[Axes]) -> None:
        """Draw what never changes."""
        for ax, (name, cells) in zip(axes, self.cells.items(), strict=True):
            draw_cells(ax, cells)
            ax.set_title(name)
            ax.label_outer()

    def paint_nearest(self, axes: Sequence[Axes]) -> list[Artist]:
        """Draw the present state, in the widget or over a still picture's cells."""
        artists = []
        for ax, (name, across, up, distance) in zip(axes, self.nearest().itertuples(), strict=True):
            point = np.array([across, up], np.float32)
            artists += draw_nearest(ax, self.cells[name], self._row(), point, self.norm.value)
            artists.append(ax.text(0.02, 0.02, f"distance {distance:.3f}"))
        return artists

    def refresh(self) -> None:
        """Attack both models, and redraw the widget's picture."""
        self._canvas.restore_region(self._background)
        for artist in self.paint_nearest(self._axes):
            self._canvas.figure.draw_artist(artist)
            artist.remove()
        buffer, frame = BytesIO(), np.asarray(self._canvas.buffer_rgba())
        imsave(buffer, frame, format="png", pil_kwargs={"compress_level": 1})
        self.picture.value = buffer.getvalue()

    def _row(self) -> np.ndarray:
        return np.array([slider.value for slider in self.sliders], np.float32)
