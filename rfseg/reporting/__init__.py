"""Run folders in, tables and pages out. Imports no torch."""
