"""The networks, as plain modules."""

from rfseg.networks.amygnet import AmygNet
from rfseg.networks.unet import UNet

__all__ = ["AmygNet", "UNet"]
