"""Cases on the network's grid, kept on disk so that each is prepared once and memory stays level."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.transforms import Compose
from tqdm import tqdm

from rfseg.data import transforms
from rfseg.data.preparation import Placement, Preparation
from rfseg.data.survey import DecodedCase
from rfseg.files import atomic_path, cache_folder, fingerprint

_WORKERS = 4


@dataclass(frozen=True)
class PreparedCase:
    source: DecodedCase
    placement: Placement
    image_file: Path
    label_file: Path

    def image(self) -> torch.Tensor:
        """`(images, channels, *grid)`, mapped from the cache."""
        return torch.from_numpy(np.load(self.image_file, mmap_mode="c"))

    def label(self) -> torch.Tensor:
        """Classes `(images, 1, *grid)`, mapped from the cache."""
        return torch.from_numpy(np.load(self.label_file, mmap_mode="c"))


def prepare_cases(cases: Sequence[DecodedCase], preparation: Preparation) -> list[PreparedCase]:
    """Prepare whatever the cache lacks. Its keys cover the files, the settings and the transforms' code."""
    code = Path(transforms.__file__).read_text(encoding="utf-8")
    folder = cache_folder() / "prepared" / fingerprint([preparation.model_dump(), code])
    transform = Compose(
        [transforms.LoadCased(preparation.labels), transforms.preparing_transform(preparation)]
    )

    def prepare(case: DecodedCase) -> PreparedCase:
        files = {key: folder / f"{case.key}.{key}.npy" for key in transforms.KEYS}
        if not all(map(_is_whole, files.values())):
            stacks = transform({"case": case})
            for key, file in files.items():
                with atomic_path(file) as temporary:
                    np.save(temporary, stacks[key].numpy())
        return PreparedCase(case, preparation.place(case.geometry), files["image"], files["label"])

    with ThreadPoolExecutor(min(_WORKERS, torch.get_num_threads())) as pool:
        return list(tqdm(pool.map(prepare, cases), "Preparing", len(cases), leave=False, disable=None))


def _is_whole(file: Path) -> bool:
    try:
        np.load(file, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return True
