"""Synthetic data sets. A case depends only on the set, the seed and its own index."""

from rfseg.data.synthetic.sets import SYNTHETIC_SETS, cached_synthetic, write_synthetic

__all__ = ["SYNTHETIC_SETS", "cached_synthetic", "write_synthetic"]
