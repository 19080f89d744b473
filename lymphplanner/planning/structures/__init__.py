"""Structures of a case: data model, names, colours and connected components."""
