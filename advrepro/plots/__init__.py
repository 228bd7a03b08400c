"""Figures, drawn from tables on the caller's axes."""
