"""Theoretical and effective receptive fields of any `nn.Module`."""

from rfseg.receptive_field.effective import effective_fields
from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.rate import ErfDensity, erf_density, erf_radius, erf_rate
from rfseg.receptive_field.theoretical import Layer, TheoreticalField, theoretical_field

__all__ = [
    "ErfDensity",
    "FieldError",
    "Layer",
    "TheoreticalField",
    "effective_fields",
    "erf_density",
    "erf_radius",
    "erf_rate",
    "theoretical_field",
]
