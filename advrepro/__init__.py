"""A companion to two papers on adversarial machine learning."""
