"""Choosing the scenarios to run."""
