"""A pydicom plugin for lossless JPEG, 12-bit JPEG and JPEG-LS, which hospital archives often use."""

from typing import Any

import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

_CODECS = {
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
}


def register() -> None:
    for syntax in _CODECS:
        get_decoder(syntax).add_plugin("rfseg", (__name__, "decode"))


def can_decode(syntax: uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def is_available(syntax: str) -> bool:
    """pydicom asks this of every plugin."""
    return syntax in _CODECS


def decode(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    # With the output given, a frame that claims another size is refused before it is unpacked.
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    out = np.empty(shape if shape[2] > 1 else shape[:2], np.uint8 if runner.bits_stored <= 8 else np.uint16)
    getattr(imagecodecs, _CODECS[runner.transfer_syntax])(frame, out=out)
    runner.set_option("planar_configuration", 0)
    return out.astype(f"<u{runner.bits_allocated // 8}").tobytes()
