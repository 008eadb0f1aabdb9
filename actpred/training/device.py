"""Where training runs: the device, its precision, and the other processes under torchrun."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from actpred.config import FitOptions
from actpred.errors import ActpredError
from actpred.policies.backbones import memory_format
from actpred.policies.base import Policy


@dataclass
class Hardware:
    """The device of this process, and its place among torchrun's."""

    device: torch.device
    rank: int = 0
    world: int = 1

    @property
    def precision(self) -> torch.dtype:
        """16 bits wherever the chip computes in them natively."""
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        allowed = self.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        return torch.bfloat16 if allowed and torch.cpu._is_avx512_bf16_supported() else torch.float32

    def autocast(self) -> torch.autocast:
        """A context in which the network computes in `precision`."""
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def place(self, policy: Policy) -> Policy:
        """Move a policy to the device."""
        return policy.to(self.device, memory_format=memory_format(self.device))  # type: ignore[call-overload]

    def agree(self, value: Any) -> Any:
        """The first process's value, so that all of them stop at the same epoch."""
        box = [value]
        if self.world > 1:
            distributed.broadcast_object_list(box)
        return box[0]


def is_main() -> bool:
    """Whether this is the process that speaks and saves."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def claim(options: FitOptions) -> Iterator[Hardware]:
    """The hardware that the options ask for, with torchrun's other processes joined."""
    name = options.device
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(filter(present.get, present)) if name == "auto" else name
    if not present[name]:
        raise ActpredError(f"--device {name} is not available; use --device cpu (for CUDA: bash _set.sh --gpu)")
    device = torch.device(name, int(os.environ.get("LOCAL_RANK", 0))) if name == "cuda" else torch.device(name)
    if name == "cuda":
        if device.index >= (cards := torch.cuda.device_count()):
            raise ActpredError(f"each process needs a GPU of its own; use --nproc-per-node {cards} or --device cpu")
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(options.threads or torch.get_num_threads())
        hardware = Hardware(device)
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            distributed.init_process_group("nccl" if name == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
            hardware = Hardware(device, distributed.get_rank(), distributed.get_world_size())
        yield hardware
