"""A run folder, opened for use. Scoring the test split and every later prediction take this one path."""

import logging
from functools import cached_property
from typing import Any

import torch
from monai.networks import eval_mode
from torch import nn

from rfseg.data.preparation import Placement, Preparation
from rfseg.data.scan import Scan
from rfseg.data.transforms import mask_on_source, preparing_transform
from rfseg.engine.execution import Execution
from rfseg.engine.head import start_head
from rfseg.engine.inferer import InferencePlan, WholeImageInferer
from rfseg.engine.probe import try_network
from rfseg.engine.recipes import recipe_for
from rfseg.engine.saver import load_tensors
from rfseg.engine.windows import cut_centre
from rfseg.errors import RfsegError
from rfseg.metrics import keep_largest_regions
from rfseg.run_folder import RunFolder, RunPath
from rfseg.settings import Settings, per_axis, read_settings
from rfseg.workflows.config import Parts

logger = logging.getLogger(__name__)


class TrainedRun:
    """The network of a run, and the way from a scan to its mask.

    The run's `config.json` is a MONAI config, which can run code: open only runs that you trust.

    Args:
        folder: The run folder.
        overrides: Settings to change, such as `device`, `precision`, `test_flips`, `remove_isolated` or
            `tile_size`. The device and the precision default to the best here, not to those of training.
    """

    def __init__(self, folder: RunPath, **overrides: Any) -> None:
        self.run = folder if isinstance(folder, RunFolder) else RunFolder(folder)
        self.config = self.run.config()
        stored = {key: value for key, value in self.config.items() if key in Settings.model_fields}
        self.settings = read_settings(stored | {"device": "auto", "precision": "auto"} | overrides)
        self.preparation = Preparation(**self.config["preparation"])
        self.plan = InferencePlan(**self.config["inference"])
        self.execution = Execution.choose(self.settings.device, self.settings.precision)
        self.inferer = inferer_for(self.plan, self.execution, self.settings)
        if self.settings.test_flips and not self.plan.mirror:
            logger.warning("test_flips is not applied: a left-right flip would not keep these labels true.")
        self._prepare = preparing_transform(self.preparation)

    @cached_property
    def network(self) -> nn.Module:
        """The network with its best weights, on the device."""
        network = self._untrained()
        try:
            network.load_state_dict(load_tensors(self.run.model_file))
        except RuntimeError as error:
            raise RfsegError(f"{self.run.model_file} does not fit the run's network_def: {error}") from error
        return network

    @cached_property
    def initial_network(self) -> nn.Module:
        """The network as it was before training, but for the last bias, which no gradient depends on."""
        network = self._untrained()
        if recipe_for(self.settings.recipe, len(self.plan.patch)).starts_from_priors:
            start_head(network, try_network(network, self.preparation.channels, self.plan.patch).out_channels)
        return network

    def prepare(self, scan: Scan) -> tuple[torch.Tensor, Placement]:
        """A scan as a stack `(images, channels, *grid)` on the CPU, and where it lies on the grid."""
        found = (len(scan.geometry.shape), len(scan.pixels))
        expected = (self.preparation.source_dims, self.preparation.channels)
        if found != expected:
            raise RfsegError(
                "This scan is {}D with {} channel(s), and the run was trained on {}D scans with {}. "
                "Use a run that was trained on such scans.".format(*found, *expected)
            )
        placement = self.preparation.place(scan.geometry)
        return self._prepare({"image": scan.pixels, "geometry": scan.geometry})["image"], placement

    def network_input(self, stack: torch.Tensor) -> torch.Tensor:
        """Images of a stack, padded or cropped about their centre pixel to what one pass takes."""
        return cut_centre(stack.to(self.execution.device), self.inferer.whole_input(stack.shape[2:]))

    def logits(self, stack: torch.Tensor) -> torch.Tensor:
        with eval_mode(self.network):
            return self.inferer(stack.to(self.execution.device), self.network)

    def mask(self, logits: torch.Tensor, placement: Placement) -> torch.Tensor:
        """The mask on the source grid, in the user's label values, before any region is removed."""
        return mask_on_source(logits, placement, self.preparation.labels)

    def cleaned(self, mask: torch.Tensor) -> torch.Tensor:
        """The mask without its isolated regions, if the settings ask for that."""
        return keep_largest_regions(mask, self.plan.regions) if self.settings.remove_isolated else mask

    def _untrained(self) -> nn.Module:
        network = seeded_network(Parts(self.config, ["network_def"]), self.settings.seed)
        return self.execution.place(network).eval()


def seeded_network(parts: Parts, seed: int) -> nn.Module:
    """Built on the CPU, so that a seed gives the same first weights on every device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return parts.network()


def inferer_for(plan: InferencePlan, execution: Execution, settings: Settings) -> WholeImageInferer:
    tile_size = settings.tile_size and per_axis("tile_size", settings.tile_size, len(plan.patch))
    return WholeImageInferer(plan, execution, settings.test_flips, tile_size)
