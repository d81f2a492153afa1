"""Manifests, checks, splits, reading and writing, transforms and synthetic sets."""
