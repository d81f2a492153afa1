"""Medical image segmentation on MONAI, with a receptive field that fits the anatomy."""

__version__ = "0.1.0"
