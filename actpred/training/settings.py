"""A run's settings. Flags outrank a stored model's settings, then presets, the data and defaults."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from actpred.config import POLICIES, FitOptions, PolicyConfig
from actpred.errors import ActpredError
from actpred.utils.fields import flag

if TYPE_CHECKING:  # a flag error should not wait for NumPy
    from actpred.metadata import ModelMetadata

FREE_ON_RESUME = {
    "resume",
    "epochs",
    "patience",
    "num_workers",
    "threads",
    "device",
    "checkpoint_dir",
    "data_dir",
    "mt_dir",
}
FREE_ON_FINE_TUNE = {"preset", "crop", "dropout", "normalize_actions", "kl_weight", "n_action_steps"}
FREE_ON_FINE_TUNE |= {"use_temporal_ensembling", "temporal_ensembling_coeff"}
UNKNOWN_TO_SCRIPTS = {"state_dim", "num_cameras", "action_head", "action_chunk_size", "n_action_steps"}


class Settings:
    """The options of the command and of its policy, checked against each other and against a stored model."""

    def __init__(
        self,
        kind: type[FitOptions],
        given: dict[str, Any],
        earlier: "ModelMetadata | None" = None,
        source: Path | None = None,
    ):
        resume, stored = given.get("resume"), {}
        if earlier:
            stored = {"policy": earlier.policy, **earlier.config.to_dict()}
            options = earlier.training["options"]
            stored |= options if resume else {"preset": options.get("preset", "full")}
            if earlier.training["blind"] and not resume:
                stored = {name: value for name, value in stored.items() if name not in UNKNOWN_TO_SCRIPTS}
        values = stored | given
        self.policy: str = values.get("policy", "default")
        kind.pick(values)  # refuses an unknown policy
        presets, preset = POLICIES[self.policy].presets, values.get("preset", "full")
        if preset not in presets:
            raise ActpredError(f"--preset {preset} does not apply to --policy {self.policy}, which is small already")
        self.kind, self.given, self.values = kind, given, presets[preset] | values
        self.suggest({})

        chosen = self.options.to_dict() | self.config.to_dict()
        if odd := given.keys() - chosen.keys():
            raise ActpredError(f"{flag(min(odd))} does not apply to --policy {self.policy}")
        for name, reason in self.config.unused().items():
            if name in given:
                raise ActpredError(f"{flag(name)} has no effect {reason}")
        for name in sorted(stored.keys() & given.keys() - (FREE_ON_RESUME if resume else FREE_ON_FINE_TUNE)):
            if chosen[name] != stored[name]:
                raise ActpredError(f"{source} was made with {flag(name)} {stored[name]}; leave that flag out")

    def suggest(self, values: dict[str, Any]) -> dict[str, Any]:
        """Take those of `values` that nothing has set yet, and return them."""
        taken = {name: value for name, value in values.items() if name not in self.values}
        self.values |= taken
        room = {"action_chunk_size": max(PolicyConfig.action_chunk_size, self.values.get("n_action_steps", 1))}
        self.options, self.config = self.kind.pick(self.values), POLICIES[self.policy].config.pick(room | self.values)
        return taken

    @classmethod
    def check_early(cls, kind: type[FitOptions], given: dict[str, Any]) -> None:
        """Before torch loads, unless a stored model has a say."""
        if not given.keys() & {"resume", "init_from"}:
            cls(kind, given)
