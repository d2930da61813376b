"""Telling what was found, and what was tried."""
