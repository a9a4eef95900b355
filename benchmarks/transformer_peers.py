"""d3rlpy's and Hugging Face's Decision Transformers, which ``speed.py`` times through a pipe.

d3rlpy pins an older Gymnasium, so this runs in a venv of its own and never imports latent-agents.
Each line of input is a JSON list of a peer, its sizes, ``"update"`` or ``"act"``, and a count. The
answer is the CPU seconds that this took.
"""

import json
import sys
import time
from functools import cache

import numpy as np
import torch

STATE, ACTION, EPISODES, LENGTH = 8, 2, 50, 300


class D3rlpy:
    """``d3rlpy.algos.DecisionTransformer``, with its own sampler and stateful wrapper."""

    def __init__(self, layers: int, width: int, context: int, batch_size: int) -> None:
        import d3rlpy

        rng, steps = np.random.default_rng(0), EPISODES * LENGTH
        self._data = d3rlpy.dataset.MDPDataset(
            rng.random((steps, STATE), np.float32),
            rng.random((steps, ACTION), np.float32),
            rng.random(steps, np.float32),
            np.arange(1, steps + 1) % LENGTH == 0,
        )
        self._sizes = batch_size, context
        self._agent = d3rlpy.algos.DecisionTransformerConfig(
            batch_size=batch_size,
            context_size=context,
            num_layers=layers,
            num_heads=1,
            encoder_factory=d3rlpy.models.VectorEncoderFactory(
                [width], exclude_last_activation=True
            ),
        ).create("cpu:0")
        self._agent.build_with_dataset(self._data)

    def update(self, count: int) -> None:
        """Train."""
        for _ in range(count):
            self._agent.update(self._data.sample_trajectory_batch(*self._sizes))

    def act(self, count: int) -> None:
        """Choose one episode's actions."""
        actor = self._agent.as_stateful_wrapper(100.0)
        for _ in range(count):
            actor.predict(np.zeros(STATE, np.float32), 0.0)


class HuggingFace:
    """``DecisionTransformerModel`` in a bare loop, whose batches cost nothing to draw."""

    def __init__(self, layers: int, width: int, context: int, batch_size: int) -> None:
        from transformers import DecisionTransformerConfig, DecisionTransformerModel

        sizes = {"hidden_size": width, "n_layer": layers, "n_head": 1, "max_ep_len": 1000}
        config = DecisionTransformerConfig(state_dim=STATE, act_dim=ACTION, **sizes)
        self._model = DecisionTransformerModel(config)
        self._optimizer = torch.optim.AdamW(self._model.parameters(), 1e-4, fused=True)
        self._batch = {
            "states": torch.rand(batch_size, context, STATE),
            "actions": torch.rand(batch_size, context, ACTION),
            "returns_to_go": torch.rand(batch_size, context, 1),
            "timesteps": torch.arange(context).expand(batch_size, -1),
        }

    def update(self, count: int) -> None:
        """Train."""
        self._model.train()
        for _ in range(count):
            self._optimizer.zero_grad()
            predicted = self._model(**self._batch).action_preds
            (predicted - self._batch["actions"]).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), 0.25)
            self._optimizer.step()

    @torch.inference_mode()
    def act(self, count: int) -> None:
        """Choose one episode's actions."""
        self._model.eval()
        window = {key: part[:1] for key, part in self._batch.items()}
        for _ in range(count):
            window = {key: torch.cat([part[:, 1:], part[:, :1]], 1) for key, part in window.items()}
            self._model(**window).action_preds[0, -1].numpy(force=True)


@cache
def peer(name: str, *sizes: int) -> D3rlpy | HuggingFace:
    """Build a peer once."""
    return {"d3rlpy": D3rlpy, "Hugging Face": HuggingFace}[name](*sizes)


if __name__ == "__main__":
    torch.set_num_threads(1)
    answers, sys.stdout = sys.stdout, sys.stderr  # d3rlpy logs to standard output.
    for line in sys.stdin:
        name, sizes, verb, count = json.loads(line)
        work, start = getattr(peer(name, *sizes), verb), time.process_time()
        work(count)
        print(time.process_time() - start, file=answers, flush=True)
