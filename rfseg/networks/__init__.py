"""The networks, as plain modules."""

from rfseg.networks.unet import UNet

__all__ = ["UNet"]
