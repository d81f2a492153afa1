"""Recommend a field for a data set, and design a network for a field."""
