"""What must hold for every notebook."""

import ast
import copy
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_output

from advrepro.batch import notebooks

ROOT = Path(__file__).parents[1]
PUBLISHED = sorted(ROOT.glob("figures/*/[!.]*/*.ipynb"))
WITHOUT_EXERCISES = ("00_start_here", "11_speed")
MACHINE_PATH = re.compile(r"(?<![\w.:/])/(home|Users|root|tmp|work|opt|usr|var)/|\b[A-Z]:\\\\")

every_notebook = pytest.mark.parametrize("path", notebooks.shipped(), ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def printed(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)


def exercises(notebook):
    """Each exercise's checking cell, and the code of its folded solution."""
    for cell in notebooks.tagged(notebook, "exercise"):
        position = notebook.cells.index(cell)
        checking, folded = notebook.cells[position + 1 : position + 3]
        assert "<details>" in folded.source
        (solution,) = re.findall(r"```python\n(.*?)```", folded.source, re.DOTALL)
        yield checking, solution


@every_notebook
def test_outputs_are_stored(path):
    """nbval passes a notebook that has no outputs to compare with."""
    notebook = read(path)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert outputs
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    for cell in cells:
        if "plt.show()" in cell.source and "def " not in cell.source:
            assert any("image/png" in output.get("data", {}) for output in cell.outputs)
    tidied = copy.deepcopy(notebook)
    notebooks.tidy(tidied)
    assert tidied == notebook, "renew it with scripts/refresh.py"


@pytest.mark.parametrize(
    "path", notebooks.shipped() + PUBLISHED, ids=lambda path: str(path.relative_to(ROOT))
)
def test_no_path_of_a_machine(path):
    assert not MACHINE_PATH.search(re.sub(r'"image/png": ".*"', "", path.read_text("utf-8")))


@every_notebook
def test_papermill_sees_every_parameter(path):
    notebook = read(path)
    (cell,) = notebooks.tagged(notebook, "parameters")
    lines = ast.parse(cell.source).body
    defaults = {line.target.id: ast.literal_eval(line.value) for line in lines}
    assert all(line.lineno == line.end_lineno for line in lines)
    assert defaults["profile"] == "quick"
    assert list(papermill.inspect_notebook(str(path))) == list(defaults)

    # Under plain papermill a value may arrive as text, and only `setting` parses it.
    source = "\n".join(cell.source for cell in code_cells(notebook))
    assert f'Run("{path.stem}", profile)' in source
    parsed = set(re.findall(r'\.setting\(\s*"(\w+)"', source))
    assert set(defaults) - {"profile", "label"} <= parsed


@every_notebook
def test_outputs_repeat_and_solutions_are_correct(path, tmp_path):
    """One strict nbval run: the notebook as stored, and then each exercise with its solution."""
    notebook = read(path)
    solved = list(exercises(notebook))
    assert len(solved) in (2, 3) or path.stem in WITHOUT_EXERCISES
    for checking, solution in solved:
        assert [output.text for output in checking.outputs] == ["Not attempted yet.\n"]
        correct = new_output("stream", name="stdout", text="Correct.\n")
        notebook.cells += [
            new_code_cell(solution, metadata={"tags": ["nbval-ignore-output"]}),
            new_code_cell(checking.source, outputs=[correct], execution_count=1),
        ]
    nbformat.write(notebook, tmp_path / path.name)
    options = ["--nbval", "--nbval-current-env", "-x", "-q", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, path.name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert f"{len(code_cells(notebook))} passed" in result.stdout


@every_notebook
def test_changed_parameters_take_effect(path, tmp_path):
    notebook = read(path)
    test = notebook.metadata["advrepro"]["test"]
    assert test["parameters"].keys() <= notebooks.parameter_types(path).keys()
    assert test["expect"] not in printed(notebook)
    env = {"ADVREPRO_OUT": str(tmp_path), "ADVREPRO_JOBS": "1"}
    notebooks.execute(path, tmp_path / path.name, dict(test["parameters"]), env)
    assert test["expect"] in printed(read(tmp_path / path.name))

    folder = tmp_path / path.stem
    assert (folder / "run.json").is_file()
    for figure in folder.glob("*.png"):
        assert figure.with_suffix(".pdf").is_file()
        assert len(figure.with_suffix(".csv").read_text("utf-8").splitlines()) > 1
