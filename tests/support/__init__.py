"""Helpers shared by the tests: phantoms, file builders and assertions, one module per topic."""
