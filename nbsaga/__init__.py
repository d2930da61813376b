"""Sagas in Jupyter."""
