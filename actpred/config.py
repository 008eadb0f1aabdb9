"""Every option of the policies and of training, declared once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from actpred.errors import ActpredError
from actpred.utils.fields import Crop, Options, Size, option, required

MAX_WEIGHTS = 300_000_000  # in a transformer that we build; ACT at full size has about 55 million


@dataclass(kw_only=True)
class PolicyConfig(Options):
    """The options that every policy has."""

    image_size: Size = option(Size(64, 64), "frames are resized to this: 64 or WIDTHxHEIGHT")
    crop: Crop = option(Crop(), "percent of each frame to cut off: TOP, or TOP,BOTTOM,LEFT,RIGHT")
    action_dim: int = option(18, "action columns", 1, 256, from_data=True)
    state_dim: int = option(0, "state columns; 0 ignores a recorded state", 0, 256, from_data=True)
    num_cameras: int = option(1, "use the first N cameras", 1, 8, from_data=True)
    frame_len: int = option(
        3, "frames that the model sees, the current one included; 3, or 1 for an arm", 1, 32, from_data=True
    )
    history_len: int = option(5, "past actions that the model sees", 0, 128)
    backbone: str = option("simple", "image encoder: simple or mobilenet; ACT and VLA take more")
    dropout: float = option(0.1, "dropout rate", 0, 0.9)
    normalize_actions: bool = option(True, "standardise each column inside the model")
    objective: str = option(
        "regression", "flow commits to one demonstrated way, regression averages them", choices=("flow", "regression")
    )
    action_head: str = option(
        "absolute",
        "predict the actions, their offsets from the state, or (ACT) their change from the last action",
        choices=("absolute", "offset", "relative"),
        from_data=True,
    )
    action_chunk_size: int = option(8, "actions predicted at once", 1, 512, from_data=True)
    n_action_steps: int = option(1, "steps executed before the next prediction", 1, 512, from_data=True)
    use_temporal_ensembling: bool = option(False, "average the chunks that overlap a step", negatable=True)
    temporal_ensembling_coeff: float = option(0.01, "m in the weights exp(-m i), oldest chunk first", -1, 1)

    @property
    def span(self) -> int:
        """Frames encoded together. The simple CNN takes two, so that it sees motion."""
        return min(2, self.frame_len) if self.backbone == "simple" else 1

    @property
    def views(self) -> int:
        """Encodings per camera in one window of frames."""
        return self.frame_len - self.span + 1

    @property
    def chunk(self) -> int:
        """Actions returned by one prediction."""
        return self.action_chunk_size

    def unused(self) -> dict[str, str]:
        """Options that others have switched off, with the reason."""
        return (
            {} if self.use_temporal_ensembling else {"temporal_ensembling_coeff": "without --use-temporal-ensembling"}
        )

    def check(self) -> None:
        """Refuse a way of executing chunks that cannot work."""
        if self.n_action_steps > self.chunk:
            raise ActpredError(f"--n-action-steps cannot exceed the chunk of {self.chunk}; raise --action-chunk-size")
        if self.use_temporal_ensembling and self.n_action_steps > 1:
            raise ActpredError(
                "temporal ensembling predicts at every step, so --n-action-steps must be 1; add "
                "--no-use-temporal-ensembling, or choose a stride later with run --execution ensemble"
            )
        if self.action_head == "relative" and not isinstance(self, ActConfig):
            raise ActpredError("--action-head relative is for --policy act")


def _check_transformer(width: int, heads: int, layers: int, inner: int) -> None:
    if width % heads:
        raise ActpredError(f"the token width {width} must be a multiple of the {heads} attention heads")
    if layers * width * (8 * width + 2 * inner) > MAX_WEIGHTS:
        raise ActpredError(f"the transformer would pass {MAX_WEIGHTS:,} weights; use fewer or narrower layers")


@dataclass(kw_only=True)
class DefaultConfig(PolicyConfig):
    """The default policy's options."""

    objective: str = "flow"
    use_spatial_softmax: bool = option(True, "reduce each feature map to keypoints")
    attn_dim: int = option(128, "token width", 4, 2048)
    attn_heads: int = option(4, "attention heads", 1, 64)
    attn_layers: int = option(2, "encoder layers", 1, 24)

    def check(self) -> None:
        """Refuse a transformer or a backbone that cannot be built."""
        super().check()
        _check_transformer(self.attn_dim, self.attn_heads, self.attn_layers, 2 * self.attn_dim)
        if self.backbone not in ("simple", "mobilenet"):
            raise ActpredError(f"--backbone must be simple or mobilenet for this policy, not {self.backbone}")


@dataclass(kw_only=True)
class DecoderConfig(PolicyConfig):
    """What ACT and the VLA share: a transformer decoder with a query for each action of the chunk."""

    image_size: Size = Size(224, 224)
    frame_len: int = 1
    history_len: int = 0
    hidden_dim: int = option(512, "token width", 4, 2048)
    num_attention_heads: int = option(8, "attention heads", 1, 64)
    num_decoder_layers: int = option(4, "decoder layers", 1, 24)
    dim_feedforward: int = option(3200, "width of the feed-forward layers", 4, 8192)

    @property
    def depth(self) -> int:
        """Transformer layers in all."""
        return self.num_decoder_layers

    def check(self) -> None:
        """Refuse a decoder that cannot be built."""
        super().check()
        _check_transformer(self.hidden_dim, self.num_attention_heads, self.depth, self.dim_feedforward)
        if self.hidden_dim % 4:
            raise ActpredError("--hidden-dim must be a multiple of 4, for the 2-D position code")


@dataclass(kw_only=True)
class ActConfig(DecoderConfig):
    """ACT's options."""

    backbone: str = "resnet18"
    in_channels: int = option(3, "3 for colour, 1 to see in grey", choices=(1, 3))
    num_encoder_layers: int = option(4, "layers of the encoder, and of the CVAE", 1, 24)
    use_cvae: bool = option(True, "train with the CVAE's style variable")
    latent_dim: int = option(32, "size of the style variable", 1, 512)
    kl_weight: float = option(0.1, "weight of the KL term", 0, 1000)
    use_spatial_softmax: bool = option(True, "reduce each feature map to keypoints")
    spatial_softmax_temperature: float = option(1.0, "higher gives softer keypoints", 0.001, 1000)

    @property
    def depth(self) -> int:
        """Transformer layers in all, the CVAE's included."""
        return self.num_decoder_layers + 2 * self.num_encoder_layers

    def unused(self) -> dict[str, str]:
        """Add the options of the parts that are switched off."""
        unused = super().unused()
        if not self.use_cvae:
            unused |= dict.fromkeys(["latent_dim", "kl_weight"], "without the CVAE")
        if not self.use_spatial_softmax:
            unused["spatial_softmax_temperature"] = "without --use-spatial-softmax"
        return unused

    def check(self) -> None:
        """A relative head needs the last action."""
        super().check()
        if self.action_head == "relative":
            self.history_len = max(1, self.history_len)


@dataclass(kw_only=True)
class VlaConfig(DecoderConfig):
    """The vision-language-action policy's options."""

    backbone: str = "patches"
    num_decoder_layers: int = 2
    dim_feedforward: int = 2048
    patch_size: int = option(16, "side of a patch, for --backbone patches", 4, 64)
    max_len: int = option(64, "most tokens in an instruction", 4, 512)
    tokenizer: str = option("bert-base-uncased", "tokenizer, by Hugging Face name or folder")
    text_model: str | None = option(None, "frozen pretrained text encoder, by name or folder")

    def unused(self) -> dict[str, str]:
        """Add the options of the encoders that are not in use."""
        unused = super().unused()
        if self.backbone != "patches":
            unused["patch_size"] = "without --backbone patches"
        return unused | ({"tokenizer": "with --text-model, which brings its own"} if self.text_model else {})

    def check(self) -> None:
        """Patches must tile the frame."""
        super().check()
        if self.backbone == "patches" and any(side % self.patch_size for side in self.image_size):
            raise ActpredError(f"--image-size {self.image_size} must be a multiple of --patch-size")


class PolicySpec(NamedTuple):
    """One kind of policy: its network, its options and its presets."""

    network: str  # "module:class", imported only where torch is needed
    config: type[PolicyConfig]
    presets: dict[str, dict[str, Any]]  # any option of the policy or of training


_TINY = {"image_size": 64, "backbone": "simple", "num_attention_heads": 4}
_TINY |= {"hidden_dim": 96, "dim_feedforward": 192, "num_decoder_layers": 1, "dropout": 0.0}
_FULL = {"lr": 0.0001, "batch_size": 8, "optimizer": "adamw"}  # Muon's step is too slow on such large matrices
_TINY_ACT = {"frame_len": 2, "num_encoder_layers": 1, "latent_dim": 8, "use_spatial_softmax": False}
_TINY_VLA = {"num_decoder_layers": 2, "max_len": 32}

POLICIES = {
    "default": PolicySpec("actpred.model:ActionPredictor", DefaultConfig, {"full": {}}),
    "act": PolicySpec("actpred.policies.act:Act", ActConfig, {"full": _FULL, "tiny": _TINY | _TINY_ACT}),
    "vla": PolicySpec("actpred.policies.vla:Vla", VlaConfig, {"full": _FULL, "tiny": _TINY | _TINY_VLA}),
}


@dataclass(kw_only=True)
class FitOptions(Options):
    """The options that train and pretrain share."""

    epochs: int = option(100, "most passes over the data", 1, 1_000_000, from_data=True)
    lr: float = option(0.003, "peak learning rate", 1e-9, 1)
    batch_size: int = option(64, "samples per step", 1, 65536)
    optimizer: str = option("muon", "muon moves the matrices, with AdamW for the rest", choices=("muon", "adamw"))
    weight_decay: float = option(0.05, "weight decay of the matrices", 0, 1)
    val_split: float = option(0.15, "share of the data held out, by whole episode", 0.001, 0.9)
    patience: int = option(15, "stop after this many epochs without a better model", 1)
    max_grad_norm: float = option(1.0, "gradient clipping limit", 1e-9, 1e9)
    seed: int = option(42, "random seed", 0, 2**32)
    num_workers: int = option(2, "threads that decode frames", 0, 256)
    threads: int | None = option(None, "CPU threads that train; all cores if left out", 1, 256)
    checkpoint_dir: Path = option(Path("checkpoints"), "where the model and its report go")
    device: str = option("auto", "where to train", choices=("auto", "cpu", "cuda", "mps"))
    init_from: Path | None = option(None, "start from this .pt and keep its architecture")
    resume: bool = option(False, "continue the interrupted run in --checkpoint-dir")


@dataclass(kw_only=True)
class TrainOptions(FitOptions):
    """The options of train, besides the policy's."""

    data_dir: Path = option(Path("data"), "folder of episodes")
    policy: str = option("default", "kind of model", choices=tuple(POLICIES))
    augment: bool = option(True, "vary the light, colour, noise, focus and aim of the training frames")
    preset: str = option("full", "tiny: an ACT or VLA that trains on a laptop", choices=("full", "tiny"))


@dataclass(kw_only=True)
class PretrainOptions(FitOptions):
    """The options of pretrain, besides the policy's."""

    mt_dir: Path = required("folder of bot4cj .mt scripts")
    val_split: float = option(0.0, "share of the scripts held out, which the model then does not learn", 0, 0.9)
    noise_std: float = option(0.0, "extra Gaussian noise on the history, in the scripts' units", 0, 1000)
    step_ms: float | None = option(None, "interpolate rows into steps of this many ms; bot4cj uses 10", 1, 10_000)
