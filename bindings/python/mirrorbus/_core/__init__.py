"""Errors, waiting, and what every handle is made of."""
