"""Interactive toys for JupyterLab."""
