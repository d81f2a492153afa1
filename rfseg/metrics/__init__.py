"""Segmentation scores, as pure functions on tensors. They run on the tensors' own device."""

from rfseg.metrics.label_maps import labels_in
from rfseg.metrics.overlap import dice_per_sample
from rfseg.metrics.regions import count_regions, keep_largest_regions
from rfseg.metrics.scores import MEASURES, SCORE_COLUMNS, LabelScore, score_labels
from rfseg.metrics.surfaces import box_volumes

__all__ = [
    "MEASURES",
    "SCORE_COLUMNS",
    "LabelScore",
    "box_volumes",
    "count_regions",
    "dice_per_sample",
    "keep_largest_regions",
    "labels_in",
    "score_labels",
]
