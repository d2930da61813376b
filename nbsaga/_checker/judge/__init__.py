"""Whether a scenario went wrong, and which code is to blame."""
