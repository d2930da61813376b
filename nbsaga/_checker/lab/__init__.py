"""Running one scenario in a fresh world, and watching it."""
