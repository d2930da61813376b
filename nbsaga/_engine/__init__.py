"""The saga engine. It needs only the standard library."""
