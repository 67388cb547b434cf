"""Mutations, their outcomes, transactions and shared maps."""
