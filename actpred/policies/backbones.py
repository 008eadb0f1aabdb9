"""Image encoders: uint8 frames (batch, height, width, 3) in, a feature map out."""

import logging
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from actpred.config import PolicyConfig
from actpred.errors import ActpredError, first_line

SHORT_NAMES = {
    "mobilenet": "mobilenetv2_100",
    "efficientnet": "efficientnet_b0",
    "vit": "vit_small_patch16_224",
}
COARSE = (16, 3, 2), (32, 3, 2), (64, 3, 2), (32, 3, 2)  # channels, kernel and stride of each convolution
FINE = (32, 6, 4), (32, 3, 1), (64, 3, 2), (64, 3, 1)
LIGHT = (32, 4, 4), (32, 3, 2), (64, 3, 1)  # for pairs of frames, of which a window holds several
MOTION_GAIN = 4  # differences between frames are much fainter than frames


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is quicker, but on Apple's GPU some versions of torch get its BatchNorm wrong."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


class Backbone(nn.Module):
    """Subclasses set `net`, which takes centred pixels."""

    net: nn.Module
    scale: Tensor
    shift: Tensor

    def __init__(self, mean: tuple[float, ...] = (0.5,), std: tuple[float, ...] = (0.25,), grey: bool = False):
        super().__init__()
        self.grey = grey
        centre, spread = (torch.tensor(v[:1] if grey else v).view(1, -1, 1, 1) for v in (mean, std))
        self.register_buffer("scale", 1 / (255 * spread))
        self.register_buffer("shift", -centre / spread)

    def forward(self, *frames: Tensor) -> Tensor:  # (batch, channels, rows, columns)
        """The feature map of the frames, stacked as channels."""
        planes = [frame.permute(0, 3, 1, 2) for frame in frames]
        planes = [plane if plane.is_floating_point() else plane.float() for plane in planes]
        if self.grey:
            planes = [plane.mean(1, keepdim=True) for plane in planes]
        scale, shift = self.scale.to(planes[0].dtype), self.shift.to(planes[0].dtype)
        # Joined last, or ONNX Runtime would interleave the frames three bytes at a time.
        pixels = torch.cat([(plane * scale).add_(shift) for plane in planes], 1)
        return self.net(pixels.contiguous(memory_format=memory_format(pixels.device)))

    def shape(self, config: PolicyConfig) -> tuple[int, int, int]:
        """(channels, rows, columns) of the feature map, found by trying."""
        blank = torch.zeros(1, *config.image_size, 3, dtype=torch.uint8)
        with torch.no_grad():
            channels, rows, columns = self.eval()(*[blank] * config.span).shape[1:]
        return channels, rows, columns


class MotionConv(nn.Conv2d):
    """Convolves the newer of two stacked frames and their difference. The weights do the subtraction."""

    def forward(self, pair: Tensor) -> Tensor:
        """Convolve (batch, 2 * channels, height, width), older frame first."""
        still, moving = self.weight.chunk(2, 1)
        weight = torch.cat([-MOTION_GAIN * moving, still + MOTION_GAIN * moving], 1)
        return self._conv_forward(pair, weight, self.bias)


class Simple(Backbone):
    """A few convolutions. The map is an eighth of the frame's size when `fine`, and otherwise a sixteenth."""

    def __init__(self, span: int, grey: bool, fine: bool):
        super().__init__(grey=grey)
        self.net, before = nn.Sequential(), span * (1 if grey else 3)
        for after, kernel, stride in (LIGHT if span == 2 else FINE) if fine else COARSE:
            kind = MotionConv if span == 2 and not len(self.net) else nn.Conv2d
            conv = kind(before, after, kernel, stride, (kernel - stride + 1) // 2, bias=False)
            self.net.extend([conv, nn.BatchNorm2d(after), nn.ReLU(True)])
            before = after

    def fold(self) -> None:
        """For prediction only: put each BatchNorm into its convolution."""
        stages = zip(self.net[::3], self.net[1::3], self.net[2::3], strict=True)  # type: ignore[index]
        self.net = nn.Sequential(*(x for conv, norm, relu in stages for x in (fuse_conv_bn_eval(conv, norm), relu)))


class Patches(Backbone):
    """A linear map of each square of the frame."""

    def __init__(self, size: int, width: int):
        super().__init__()
        self.net = nn.Conv2d(3, width, size, size)


class Pretrained(Backbone):
    """A timm model. Its BatchNorm statistics stay fixed, as small batches of similar frames would ruin them."""

    def __init__(self, config: PolicyConfig, grey: bool, fetch: bool):
        import timm

        logging.getLogger("timm").setLevel(logging.ERROR)  # it reports the classifier's weights as unexpected
        name = SHORT_NAMES.get(config.backbone, config.backbone)
        if fetch and (Path(name) / "config.json").is_file():
            name = f"local-dir:{name}"
        elif ":" in name or not timm.is_model(name):
            raise ActpredError(f"--backbone {name} is not a timm model's name or folder; try resnet18")
        architecture = timm.models.load_model_config_from_path(name[10:])[1] if ":" in name else name
        options = {"img_size": tuple(config.image_size)} if architecture.startswith(("vit", "deit")) else {}
        if config.backbone == "mobilenet":
            options["act_layer"] = nn.ReLU  # type: ignore[assignment]  # ReLU6 is no operator of the NPU's
        try:
            net = timm.create_model(
                name, fetch, features_only=True, out_indices=(-1,), in_chans=1 if grey else 3, **options
            )
        except Exception as error:  # the hub, its HTTP client and timm share no base class
            if not fetch:
                raise RuntimeError from error  # the model file is at fault, and its loader says so
            raise ActpredError(
                f"--backbone {name} could not be loaded ({first_line(error)}); check the name and your "
                "connection to huggingface.co, or use --backbone simple"
            ) from None
        super().__init__(net.pretrained_cfg["mean"], net.pretrained_cfg["std"], grey)
        self.net = net
        if ":" in name:
            config.backbone = architecture  # the model file must open without the folder

    def forward(self, *frames: Tensor) -> Tensor:
        """The last feature map."""
        return super().forward(*frames)[0]

    def train(self, mode: bool = True) -> "Pretrained":
        """Stay in evaluation mode."""
        return super().train(False)


def build_backbone(config: PolicyConfig, fetch: bool, grey: bool = False, fine: bool = False) -> Backbone:
    """The backbone that --backbone names. `fetch` downloads its pretrained weights."""
    return Simple(config.span, grey, fine) if config.backbone == "simple" else Pretrained(config, grey, fetch)
