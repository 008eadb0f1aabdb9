"""The NPU bundle: written to a scratch folder, checked from there, and only then put in place."""

import json
import shlex
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from actpred.errors import ActpredError
from actpred.exporting import onnx_graph, samples
from actpred.exporting.hailo_graph import check_form, npu_form
from actpred.exporting.int8 import error_table, quantize
from actpred.exporting.options import ExportOptions
from actpred.exporting.verify import check_same
from actpred.model import ActionPredictor
from actpred.policies.base import Policy
from actpred.predict import ActionPredictorInference
from actpred.runtime.backend import MANIFEST
from actpred.runtime.hailo_backend import HOST, NET, BundleBackend, Device, OnCpu, checksums, layer

CALIBRATION_SAMPLES, CHECKED_SAMPLES = 1024, 96
CALIBRATION_BYTES = 2**30  # large frames get fewer samples
MAX_TOKEN = 100  # beside history tokens near 1, larger image tokens leave them two of 256 levels
RESPONDS = 0.02  # standard deviations; a smaller effect is below one 8-bit level of the output
SCRIPT = "quantization_param(output_layer1, precision_mode=a16_w16)\n"


def export_bundle(policy: Policy, options: ExportOptions) -> str:
    """Write and check a bundle, and return the summary."""
    assert options.target and options.data_dir
    if not isinstance(policy, ActionPredictor):
        raise ActpredError(
            f"no NPU form of --policy {policy.metadata.policy} is known to compile; export it with --int8 instead"
        )
    metadata, config = policy.metadata, policy.metadata.config
    output = options.output or options.model.with_name(f"{options.model.stem}_{options.target}")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise ActpredError(f"{output} exists and may hold a compiled model; delete it or choose another --output")
    room = CALIBRATION_BYTES // (
        3 * config.frame_len * config.num_cameras * config.image_size.height * config.image_size.width
    )
    real = samples.recorded(metadata, options.data_dir, min(CALIBRATION_SAMPLES, room))
    _check_token_scale(policy, samples.pieces(real, 32)[0])
    whole = options.target == "hailo10h"  # attention has gone silently wrong on the Hailo-8 line

    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".bundle") as scratch:
        folder = Path(scratch, "bundle")
        folder.mkdir()
        model = npu_form(policy, whole)
        onnx.save(model, folder / f"{NET}.onnx")
        if not whole:
            example = onnx_graph.part_inputs(policy, samples.invented(metadata, 2))["decide"]
            onnx.save(onnx_graph.trace_part(policy, "decide", example), folder / HOST)
        manifest = _manifest(policy, model, options.target, whole)
        manifest["checksums"] = checksums(folder, manifest)
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")
        (folder / f"{NET}.alls").write_text(SCRIPT)
        (folder / "compile.sh").write_text(_compile_script(model, options.target))
        calibration = _calibration(folder, real, manifest)
        np.savez(folder / "calibration.npz", **{f"{NET}/{layer(i)}": x for i, x in enumerate(calibration)})  # type: ignore[arg-type]
        report = _check(policy, folder, samples.pieces(real, CHECKED_SAMPLES)[-1 if room < 192 else 0], calibration)
        folder.replace(output)
    placed = "the whole model on the NPU" if whole else "the CNN on the NPU, the transformer on the CPU"
    return (
        f"Wrote {output} for {options.target}: {placed}\n{report}\n\n"
        f"It has not been compiled. With Hailo's Dataflow Compiler: bash {shlex.quote(str(output / 'compile.sh'))}"
    )


@torch.no_grad()
def _check_token_scale(policy: ActionPredictor, sample: samples.Sample) -> None:
    """Name the usual cause of a constant output, before the general check finds only its effect."""
    largest = float(policy.encode_windows(sample["images"]).abs().max())
    norms = {name: part for name, part in policy.named_modules() if isinstance(part, torch.nn.BatchNorm2d)}
    for name, norm in norms.items():
        assert norm.running_var is not None
        if (variance := float(norm.running_var.median())) < norm.eps:
            raise ActpredError(
                f"BatchNorm variance has collapsed in {name} ({variance:.1g}; image tokens reach {largest:.3g}), "
                "so in 8 bits the output would be constant; train again on real, varied frames"
            )
    if not largest <= MAX_TOKEN:
        raise ActpredError(
            f"image tokens reach {largest:.3g}, which would drown all else in 8 bits; BatchNorm's variance has "
            "collapsed or does not fit these frames, so train again on frames like them"
        )


def _manifest(policy: ActionPredictor, model: onnx.ModelProto, target: str, whole: bool) -> dict[str, Any]:
    def described(value: onnx.ValueInfoProto) -> dict[str, Any]:
        return {"name": value.name, "shape": [dim.dim_value for dim in value.type.tensor_type.shape.dim]}

    metadata = policy.metadata
    size, crop = metadata.config.image_size, metadata.config.crop
    before = [f"frames: RGB, 0 to 255, oldest first, camera by camera, cropped by {crop} percent and resized to {size}"]
    after = [f"stack the last {metadata.config.views} outputs of each camera as the features of {HOST}"]
    manifest: dict[str, Any] = {"target": target, "on_npu": "whole" if whole else "cnn"}
    if whole:
        before += ["history and state: as actpred.policies.normalizer scales them", "pred: as given"]
        after = ["reshape the output to (chunk, columns), and denormalize it with actpred.policies.normalizer"]
        manifest["pred"] = policy.pred.flatten().tolist()
    inputs = [described(value) | {"layer": f"{NET}/{layer(i)}"} for i, value in enumerate(model.graph.input)]
    steps = {"before": before, "inputs": inputs, "output": described(model.graph.output[0]), "after": after}
    return steps | manifest | {"card": json.loads(metadata.to_json())}


def _compile_script(model: onnx.ModelProto, target: str) -> str:
    graph = model.graph
    names = [value.name for value in graph.input]
    last = next(node.name for node in graph.node if graph.output[0].name in node.output)
    return f"""#!/usr/bin/env bash
# Needs x86 Linux and Hailo's Dataflow Compiler {"5" if target == "hailo10h" else "3"}.x. Writes {NET}.hef here.
set -euo pipefail
cd "$(dirname "$0")"
hailo parser onnx {NET}.onnx --hw-arch {target} -y --har-path parsed.har \\
    --start-node-names {" ".join(names)} --end-node-names {last} \\
    --input-format {" ".join(f"{name}=NHWC" for name in names)} --disable-onnx-simplifier
hailo optimize parsed.har --hw-arch {target} --calib-set-path calibration.npz \\
    --model-script {NET}.alls --output-har-path quantized.har
hailo compiler quantized.har --hw-arch {target} --output-dir .
"""


def _through(folder: Path, device: Device, sample: samples.Sample) -> np.ndarray:
    return samples.answers(ActionPredictorInference(BundleBackend(folder, device=device)), sample)


def _calibration(folder: Path, real: samples.Sample, manifest: dict[str, Any]) -> list[np.ndarray]:
    """Exactly what the predictor hands to the device, found by listening to it."""
    heard: list[list[np.ndarray]] = []

    def listen(inputs: list[np.ndarray]) -> np.ndarray:
        names = (given["name"] for given in manifest["inputs"])
        heard.append([x.astype(np.uint8) if "frame" in name else x for name, x in zip(names, inputs, strict=True)])
        return np.zeros(manifest["output"]["shape"], np.float32)

    _through(folder, listen, real)
    each = len(heard) // len(real["images"])  # a CNN alone is called for every view of a window
    return [np.concatenate(column) for column in zip(*heard[::each], strict=True)]


def _check(policy: Policy, folder: Path, sample: samples.Sample, calibration: list[np.ndarray]) -> str:
    metadata, saved = policy.metadata, onnx.load(folder / f"{NET}.onnx")
    check_form(saved)
    exact, expected = OnCpu(saved.SerializeToString(), 0), samples.truth(policy, sample)
    gap = check_same(metadata, _through(folder, exact, sample), expected, "the bundle")

    rows = zip(*(column[:256, None] for column in calibration), strict=True)
    feeds = ({name: x.astype(np.float32) for name, x in zip(exact.names, row, strict=True)} for row in rows)
    # One scale per tensor everywhere, the token concatenation and residual adds included.
    from onnxruntime.quantization import QuantType

    rough = quantize(saved, feeds, weight_type=QuantType.QUInt8, extra_options={"ForceQuantizeNoInputCheck": True})
    device = OnCpu(rough.SerializeToString(), 0, optimize=False)
    got, heeded = _through(folder, device, sample), []
    changes: dict[str, tuple] = {f"frame {i}": ("images", np.s_[:, i]) for i in range(metadata.config.frame_len)}
    changes |= {"the history": ("action_history", np.s_[:])} if metadata.config.history_len else {}
    changes |= {"the state": ("state", np.s_[:])} if metadata.states else {}
    for what, (name, where) in changes.items():
        changed = sample | {name: sample[name].clone()}
        changed[name][where] = sample[name][where].roll(1, 0)
        effect = samples.truth(policy, changed) - expected
        if metadata.actions.relative(abs(effect).mean((0, 1))) < RESPONDS:
            continue
        # Rounding noise moves the output too, so only movement along the float model's counts.
        unit = np.where(metadata.actions.varies, metadata.actions.std, 1)
        kept = ((_through(folder, device, changed) - got) * effect / unit**2).sum() / ((effect / unit) ** 2).sum()
        if not kept > 0.5:
            raise ActpredError(
                f"in 8 bits the output keeps only {max(kept, 0):.0%} of its response to {what}, as other values "
                "dwarf that input's tokens; train with --normalize-actions, on frames like those in --data-dir"
            )
        heeded.append(what)
    errors = error_table(metadata, got, expected, "under simulated 8-bit quantisation the output")
    return (
        f"Operators, ranks and shapes are known-good; the bundle matches torch within {gap:.1g} of each range.\n"
        f"In simulated 8 bits it responds to all that torch does: {', '.join(heeded) or 'nothing'}.\n\n{errors}"
    )
