"""The same scene on another day: other light, a colour cast, noise, blur and a knocked camera."""

import math

import torch
from torch import Tensor, nn

SHIFT, ZOOM, BLUR = 0.04, 0.03, 1.2  # at most: as shares of the frame's side, and in pixels
DIMMEST, BRIGHTEST, CAST = 0.35, 1.7, 0.15  # gains of all channels, and the most that one differs from the others
HAZE, NOISE = 20, 10  # of 255: the most that is added to every pixel, and the largest standard deviation
NOISE_VALUES = 2**20


class Augment(nn.Module):
    """Changes all frames of a run alike, so that motion stays true, and each camera in its own way.

    Every change is centred on no change, so an absolute place or a hue can still carry the task.
    """

    noise: Tensor

    def __init__(self) -> None:
        super().__init__()
        noise = torch.randn(NOISE_VALUES, generator=torch.Generator().manual_seed(0))
        self.register_buffer("noise", noise, persistent=False)  # drawing new noise would cost as much as the CNN

    def forward(self, frames: Tensor) -> Tensor:
        """(runs, steps, cameras, height, width, 3) uint8 to the same as floats from 0 to 255."""
        planes = frames.permute(0, 2, 1, 5, 3, 4).contiguous()  # torch is slow on three interleaved channels
        runs, cameras, steps, _, height, width = planes.shape
        count = runs * cameras
        blur = 1 + BLUR * self._uniform(count, 1, 1).clamp(min=0) ** 2
        zoom = 1 + ZOOM * self._uniform(count, 1, 1)
        across, down = (self._resampler(side, zoom, blur) for side in (width, height))
        dtype = torch.get_autocast_dtype(frames.device.type) if torch.is_autocast_enabled(frames.device.type) else None
        clips = planes.view(count, -1, width).to(dtype or torch.float32) @ across.mT
        clips = (down[:, None] @ clips.view(count, -1, height, width)).view(count, steps, 3, height, width)
        # The runs are in random order, so a slice of them is a random share, and the rest cost nothing.
        self._relight(clips[: (count + 1) // 2])
        self._add_noise(clips[count // 4 : count * 5 // 8])
        return clips.clamp_(0, 255).view_as(planes).permute(0, 2, 1, 4, 5, 3)

    def _uniform(self, *shape: int) -> Tensor:
        return 2 * torch.rand(shape, device=self.noise.device) - 1

    def _resampler(self, side: int, zoom: Tensor, blur: Tensor) -> Tensor:
        """(clips, side, side) matrices that shift, zoom and blur along one axis. The edge is repeated."""
        pixels, middle = torch.arange(side, device=zoom.device), (side - 1) / 2
        sources = middle + zoom * (pixels[:, None] - middle) + SHIFT * side * self._uniform(*zoom.shape)
        weights = (blur - (sources.clamp(0, side - 1) - pixels).abs()).clamp(min=0)
        return weights / weights.sum(2, keepdim=True)

    def _relight(self, clips: Tensor) -> None:
        count = len(clips)
        light = torch.empty(count, 1, 1, 1, 1, device=clips.device).uniform_(math.log(DIMMEST), math.log(BRIGHTEST))
        gain = (light + CAST * self._uniform(count, 1, 3, 1, 1)).exp()
        haze = HAZE * self._uniform(count, 1, 1, 1, 1) * gain.clamp(max=1)
        clips.mul_(gain.to(clips.dtype)).add_(haze.to(clips.dtype))

    def _add_noise(self, clips: Tensor) -> None:
        size = clips.shape[2:].numel()  # of a frame, each of which gets a stretch of the noise from a random place
        stretches = self.noise.repeat(1 + 2 * size // NOISE_VALUES) if 2 * size > NOISE_VALUES else self.noise
        starts = torch.randint(len(stretches) - size, clips.shape[:2], device=clips.device)
        noise = stretches.unfold(0, size, 1)[starts].view_as(clips).to(clips.dtype)
        clips.addcmul_(noise, NOISE * torch.rand(len(clips), 1, 1, 1, 1, device=clips.device, dtype=clips.dtype))
