"""The one transformer. With a plan added to its state tokens, it is CLaP's decoder."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, scaled_dot_product_attention, smooth_l1_loss

from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.networks.layers import Standardize, dropout, mlp

_TIME_STEPS = 1000  # Later steps share the last time embedding.
_ALL, _LAST, _STATES = slice(None), slice(-1, None), slice(1, None, 3)


class Window(NamedTuple):
    """Some episodes' last steps, oldest first: ``(batch, context, size)``; times have no size.

    Steps before an episode's start repeat its first, with a zero action, so no mask is needed.
    """

    states: Tensor
    returns: Tensor
    times: Tensor
    actions: Tensor
    plans: Tensor | None = None


class Block(nn.Module):
    """Pre-norm causal self-attention, then a feed-forward layer."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self._heads, self._dropout = config.heads, config.dropout
        self.attention_norm, self.feedforward_norm = (nn.LayerNorm(config.width) for _ in range(2))
        self.attention_in = nn.Linear(config.width, 3 * config.width)
        self.attention_out = nn.Linear(config.width, config.width)
        self.feedforward = mlp(config.width, [config.feedforward], config.width)

    def forward(self, tokens: Tensor, wanted: slice = _ALL) -> Tensor:
        """Map ``(batch, tokens, width)`` to the same, computing only the ``wanted`` tokens."""
        rate, normed = self._dropout * self.training, self.attention_norm(tokens)
        mask = None
        if wanted != _LAST:
            mask = tokens.new_full((tokens.shape[1],) * 2, -torch.inf).triu(1)[wanted]
        attend = partial(scaled_dot_product_attention, attn_mask=mask, dropout_p=rate)
        if self._heads == 1:
            attended = self._through_one_head(normed, wanted, attend)
        else:
            mixed = self.attention_in(normed).unflatten(-1, (3, self._heads, -1))
            query, key, value = (part.transpose(1, 2) for part in mixed.unbind(2))
            heads = attend(query[:, :, wanted], key, value)
            attended = self.attention_out(heads.transpose(1, 2).flatten(2))
        tokens = tokens[:, wanted] + dropout(attended, rate)
        return tokens + dropout(self.feedforward(self.feedforward_norm(tokens)), rate)

    def _through_one_head(
        self, tokens: Tensor, wanted: slice, attend: Callable[..., Tensor]
    ) -> Tensor:
        """Let the tokens be their own keys and values, which halves the work of projecting them.

        The key map moves onto the queries, and the value map behind the weighted mean. The keys'
        bias shifts all of a query's scores alike, and so cancels. The values' bias escapes
        attention dropout, which is the one difference from the usual form.
        """
        to_query, to_key, to_value = self.attention_in.weight.chunk(3)
        query_bias, _, value_bias = self.attention_in.bias.chunk(3)
        out = self.attention_out
        mean = tokens  # A lone token can attend only to itself.
        if tokens.shape[1] > 1:
            query = _twice_linear(tokens[:, wanted], to_query, query_bias, to_key.T, None)
            mean = attend(query[:, None], tokens[:, None], tokens[:, None])[:, 0]
        return _twice_linear(mean, to_value, value_bias, out.weight, out.bias)


def _twice_linear(
    values: Tensor, weight: Tensor, bias: Tensor, next_weight: Tensor, next_bias: Tensor | None
) -> Tensor:
    """Apply two square linear maps in turn. For many values it is cheaper to join them first."""
    if values.numel() <= weight.numel():
        return linear(linear(values, weight, bias), next_weight, next_bias)
    return linear(values, next_weight @ weight, linear(bias, next_weight, next_bias))


class Decoder(nn.Module):
    """Predicts actions from a window: continuous ones in [-1, 1], or the logits of choices.

    Args:
        config: Its size and tokens.
        state_size: Numbers in a state.
        action_size: Numbers in an action, or choices.
        plan_size: Numbers in a step's plan, if there is one.
        discrete: Whether actions are choices.
    """

    return_range: Tensor
    rate_range: Tensor
    horizon: Tensor

    def __init__(
        self,
        config: TransformerConfig,
        state_size: int,
        action_size: int,
        plan_size: int = 0,
        discrete: bool = False,
    ) -> None:
        super().__init__()
        self._dropout, self._interleaved = config.dropout, config.tokens != "state"
        self._state_noise, self._discrete, self._huber = config.state_noise, discrete, config.huber
        self._action_size, self._timed = action_size, config.timed and not self._interleaved
        self.states = Standardize(state_size)
        # Returns beyond those in the data mean nothing to the model. An empty range hides them.
        self.register_buffer("return_range", torch.zeros(2))
        if self._timed:
            self.register_buffer("rate_range", torch.zeros(2))
            self.register_buffer("horizon", torch.zeros(()))
        self.embed_state = nn.Linear(state_size, config.width)
        self.embed_return = nn.Linear(3 if self._timed else 1, config.width)
        if plan_size:
            self.embed_plan = nn.Linear(plan_size, config.width, bias=False)
        if self._interleaved:
            self.embed_action = nn.Linear(action_size, config.width)
            self.embed_time = nn.Embedding(_TIME_STEPS, config.width)
            self.input_norm = nn.LayerNorm(config.width)
            nn.init.normal_(self.embed_time.weight, std=0.02)
        else:
            self.places = nn.Parameter(torch.zeros(config.context, config.width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.output_norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, config.chunk * action_size)

    def next_action(self, window: Window) -> Tensor:
        """Return the actions of each window's last step, shape ``(batch, chunk * action_size)``."""
        return self.forward(window, last_only=True)[:, 0]

    def forward(self, window: Window, last_only: bool = False) -> Tensor:
        """Return each step's actions, shape ``(batch, context or 1, chunk * action_size)``."""
        wishes = [_within(window.returns, self.return_range)]
        if self._timed:
            elapsed = torch.minimum(window.times, self.horizon).float() / self.horizon.clamp(min=1)
            rates = _within(self._rates(window.returns[..., 0], window.times), self.rate_range)
            wishes += [2 * elapsed[..., None], 4 * rates[..., None]]
        returns = self.embed_return(torch.cat(wishes, -1))
        states = self.states(window.states).nan_to_num(0, 0, 0)  # What is missing is typical.
        if self.training and self._state_noise:
            states = states + self._state_noise * torch.randn_like(states)
        tokens = self.embed_state(states)
        if window.plans is not None:
            tokens = tokens + self.embed_plan(window.plans.float().nan_to_num(0, 0, 0))
        if self._interleaved:
            times = self.embed_time(window.times.long().clamp(max=_TIME_STEPS - 1))
            steps = (
                torch.stack([returns, tokens, self.embed_action(window.actions.float())], 2)
                + times[:, :, None]
            )
            tokens = self.input_norm(steps.flatten(1, 2)[:, :-1])  # The last action is the answer.
        else:
            tokens = tokens + returns + self.places
        tokens = dropout(tokens, self._dropout * self.training)
        read = _LAST if last_only else _STATES if self._interleaved else _ALL
        for block in self.blocks:
            tokens = block(tokens, read if block is self.blocks[-1] else _ALL)
        outputs = self.head(self.output_norm(tokens)).float()
        if self._discrete:
            return outputs
        if self._huber:  # Its bounded slope could not bring back an output that tanh has saturated.
            return outputs.tanh().detach() + (outputs - outputs.detach())
        return outputs.tanh()

    def loss(self, batch: tuple[Window, Tensor]) -> Tensor:
        """Return the error of imitation on windows and their actions. Choices are one-hot."""
        outputs, actions = self.forward(batch[0]), batch[1]
        if self._discrete:
            rows = (-1, self._action_size)
            return cross_entropy(outputs.reshape(rows), actions.reshape(rows))
        if self._huber:
            return smooth_l1_loss(outputs, actions, beta=self._huber)
        return (outputs - actions).square().mean()

    def measure_returns(self, returns: Tensor, times: Tensor) -> None:
        """Take the ranges of returns and time steps from the data. Until then both are hidden."""
        self.return_range.copy_(torch.stack(returns.aminmax()))
        if self._timed:
            self.horizon.copy_(times.max())
            # Only early rates are sure to be steady, and a late one beyond them says no more.
            early = times <= self.horizon / 2
            self.rate_range.copy_(torch.stack(self._rates(returns[early], times[early]).aminmax()))

    def _rates(self, returns: Tensor, times: Tensor) -> Tensor:
        """Return the reward asked of each remaining step, which means the same at any time."""
        return returns / (self.horizon - times).clamp(min=1)


def _within(values: Tensor, bounds: Tensor) -> Tensor:
    """Map values from their bounds to [0, 1], and to 0 if those are empty."""
    low, high = bounds
    return (values.clamp(low, high) - low).float() / (high - low).clamp(min=1e-30)
