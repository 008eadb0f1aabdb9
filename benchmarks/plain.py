"""The yardstick: the specified model, written and trained in the obvious way.

Each sample decodes its three JPEGs, each prediction resizes and encodes three frames, and actions stay raw.
As a program it prints one prediction: python plain.py MODEL.pt OLD.jpg MIDDLE.jpg NEW.jpg
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader

SIDE, FRAMES, HISTORY, WIDTH = 64, 3, 5, 128


def to_tensor(pictures):
    """PIL images as (frames, 3, side, side), standardised."""
    small = [picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR) for picture in pictures]
    return torch.from_numpy((np.stack(small).astype(np.float32) / 255 - 0.45) / 0.225).permute(0, 3, 1, 2).contiguous()


class Network(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.cnn = nn.Sequential()
        for before, after in pairwise([3, 16, 32, 64, 128]):
            self.cnn.extend([nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU()])
        self.frame_in, self.action_in = nn.Linear(128, WIDTH), nn.Linear(columns, WIDTH)
        self.position = nn.Parameter(0.02 * torch.randn(FRAMES + HISTORY + 1, WIDTH))  # the last is PRED itself
        how = {"dim_feedforward": 2 * WIDTH, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.encoder = nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 4, **how) for _ in range(2)))
        self.head = nn.Sequential(
            nn.Linear(WIDTH, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, columns)
        )

    def forward(self, frames, history):
        seen = self.frame_in(self.cnn(frames.flatten(0, 1)).mean((2, 3))).unflatten(0, (-1, FRAMES))
        tokens = nn.functional.pad(torch.cat([seen, self.action_in(history)], 1), (0, 0, 0, 1))
        return self.head(self.encoder(tokens + self.position)[:, -1])

    @torch.inference_mode()
    def predict(self, frames, history):
        return self(to_tensor(map(Image.fromarray, frames))[None], torch.from_numpy(history)[None])[0].numpy()


def _collate(samples):
    paths, histories, targets = zip(*samples, strict=True)
    return torch.stack([to_tensor(map(Image.open, p)) for p in paths]), torch.stack(histories), torch.stack(targets)


def train_epoch(data_dir, model_path):
    """One epoch with its validation. Saves the model, and returns the samples trained on per second."""
    samples = []
    for folder in sorted(Path(data_dir).iterdir()):
        paths, actions = sorted(folder.glob("images/*")), torch.from_numpy(np.load(folder / "actions.npy"))
        for now in range(HISTORY, len(actions)):
            samples.append((paths[now + 1 - FRAMES : now + 1], actions[now - HISTORY : now], actions[now]))
    fitted = round(0.85 * len(samples))
    network = Network(actions.shape[1])
    optimizer, began = torch.optim.AdamW(network.parameters()), time.perf_counter()
    for part, learning in (samples[:fitted], True), (samples[fitted:], False):
        for frames, history, target in DataLoader(part, 32, learning, num_workers=2, collate_fn=_collate):
            with torch.set_grad_enabled(learning):
                loss = nn.functional.mse_loss(network.train(learning)(frames, history), target)
            if learning:
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1)
                optimizer.step()
                optimizer.zero_grad()
    torch.save(network.state_dict(), model_path)
    return fitted / (time.perf_counter() - began)


def load(model_path):
    weights = torch.load(model_path)
    network = Network(weights["action_in.weight"].shape[1])
    network.load_state_dict(weights)
    return network.eval()


if __name__ == "__main__":
    network, frames = load(sys.argv[1]), [np.asarray(Image.open(path)) for path in sys.argv[2:]]
    print(*network.predict(frames, np.zeros((HISTORY, network.action_in.in_features), np.float32)))
