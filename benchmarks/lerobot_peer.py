"""Times LeRobot's ACT at our full size, on random tensors. act_speed.py runs this with LeRobot's own Python."""

import json
import statistics
import timeit

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.modeling_act import ACTConfig, ACTPolicy

BATCH, CHUNK = 8, 8
INPUTS = {
    "observation.images.main": (FeatureType.VISUAL, (3, 224, 224)),
    "observation.state": (FeatureType.STATE, (2,)),
}

config = ACTConfig(
    chunk_size=CHUNK, n_action_steps=1, n_decoder_layers=4, pretrained_backbone_weights=None, device="cpu"
)
config.input_features = {name: PolicyFeature(*feature) for name, feature in INPUTS.items()}
config.output_features = {"action": PolicyFeature(FeatureType.ACTION, (2,))}
policy = ACTPolicy(config)
optimizer = torch.optim.AdamW(policy.parameters())
seen = {name: torch.rand(BATCH, *shape) for name, (_, shape) in INPUTS.items()}
done = {"action": torch.rand(BATCH, CHUNK, 2), "action_is_pad": torch.zeros(BATCH, CHUNK, dtype=torch.bool)}


def learn():
    policy.train()(seen | done)[0].backward()
    optimizer.step()
    optimizer.zero_grad()


def predict():
    policy.select_action({name: values[:1] for name, values in seen.items()})


figures = {"LeRobot samples/s": BATCH / statistics.median(timeit.repeat(learn, number=1, repeat=7))}
torch.set_num_threads(1)
print(json.dumps(figures | {"LeRobot ms": 1000 * statistics.median(timeit.repeat(predict, number=1, repeat=15))}))
