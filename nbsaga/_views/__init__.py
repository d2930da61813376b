"""Frames and pictures, made from journals alone. Only `frames` and `columns` load pandas."""
