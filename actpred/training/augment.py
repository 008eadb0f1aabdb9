"""The same scene on another day: other light, a colour cast, noise, blur and a knocked camera."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

SHIFT, TURN, ZOOM = 0.04, 0.035, 0.03  # at most: of the frame's side, in radians, and as a share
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
        planes = frames.permute(0, 2, 1, 5, 3, 4).to(torch.float32, memory_format=torch.contiguous_format)
        clips = self._move(planes.flatten(0, 1))  # (runs * cameras, steps, 3, height, width)
        # The runs are in random order, so a slice of them is a random share, and the rest cost nothing.
        count = len(clips)
        self._relight(clips[: (count + 1) // 2])
        self._blur(clips[count * 7 // 16 : count * 9 // 16])
        self._add_noise(clips[count // 4 : count * 5 // 8])
        return clips.clamp_(0, 255).view_as(planes).permute(0, 2, 1, 4, 5, 3)

    def _uniform(self, *shape: int) -> Tensor:
        return 2 * torch.rand(shape, device=self.noise.device) - 1

    def _move(self, clips: Tensor) -> Tensor:
        count, _, _, height, width = clips.shape
        x, y, turn, zoom = self._uniform(4, count, 1, 1)
        turn, zoom = TURN * turn, 1 + ZOOM * zoom
        across, down = (torch.linspace(-1, 1, side, device=clips.device) for side in (width, height))
        xs = (zoom * across + 2 * SHIFT * x) + turn * down[:, None]
        ys = (zoom * down[:, None] + 2 * SHIFT * y) - turn * across
        grid = torch.stack([xs, ys], 3).clamp_(-1, 1)  # the edge is repeated
        return functional.grid_sample(clips.flatten(1, 2), grid, align_corners=True).view_as(clips)

    def _relight(self, clips: Tensor) -> None:
        count = len(clips)
        light = torch.empty(count, 1, 1, 1, 1, device=clips.device).uniform_(math.log(DIMMEST), math.log(BRIGHTEST))
        gain = (light + CAST * self._uniform(count, 1, 3, 1, 1)).exp()
        clips.mul_(gain).add_(HAZE * self._uniform(count, 1, 1, 1, 1) * gain.clamp(max=1))

    def _blur(self, clips: Tensor) -> None:
        amount = torch.rand(len(clips), 1, 1, 1, 1, device=clips.device)
        clips[..., 1:-1].lerp_((clips[..., :-2] + clips[..., 2:]) / 2, amount * 2 / 3)
        clips[..., 1:-1, :].lerp_((clips[..., :-2, :] + clips[..., 2:, :]) / 2, amount * 2 / 3)

    def _add_noise(self, clips: Tensor) -> None:
        size = clips.shape[2:].numel()  # of a frame, each of which gets a stretch of the noise from a random place
        stretches = self.noise.repeat(1 + 2 * size // NOISE_VALUES) if 2 * size > NOISE_VALUES else self.noise
        starts = torch.randint(len(stretches) - size, clips.shape[:2], device=clips.device)
        noise = stretches.unfold(0, size, 1)[starts].view_as(clips)
        clips.addcmul_(noise, NOISE * torch.rand(len(clips), 1, 1, 1, 1, device=clips.device))
