"""Ordinary PyTorch and CuPy programs, which know nothing of tilewise.

Each is a generator that takes `random`, which makes a normal float32 array of a shape. It first
yields an array to be checked, and then does one step, and yields any array, at each request.
"""

import math
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

Random = Callable[..., Any]
Steps = Iterator[Any]

_HEAD = 64


def _weights(random: Random, rows: int, columns: int) -> Any:
    return random(rows, columns) / math.sqrt(columns)


def _layers(random: Random, shapes: list[tuple[int, int]]) -> list[tuple[Any, Any]]:
    return [(_weights(random, *shape), random(shape[0]) / 10) for shape in shapes]


def _training(parameters: list[Any], loss: Callable[[], Any]) -> Steps:
    """Training steps. The first parameter's gradient is checked, as every layer affects it."""
    optimizer = import_module("torch").optim.AdamW([x.requires_grad_() for x in parameters], 1e-5)
    while True:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        yield parameters[0].grad


def gpt2(
    random: Random, batch: int, length: int, width: int = 768, depth: int = 12, words: int = 50257
) -> Steps:
    nn = import_module("torch.nn.functional")
    embeddings, positions = _weights(random, words, width), _weights(random, length, width)
    shapes = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
    blocks = [_layers(random, shapes) for _ in range(depth)]
    norms = [(1 + random(width) / 10, random(width) / 10) for _ in range(2 * depth + 1)]
    tokens = (random(batch, length + 1) * 1e6).long() % words

    def loss() -> Any:
        x, norm = nn.embedding(tokens[:, :-1], embeddings) + positions, iter(norms)
        for attend, merge, up, down in blocks:
            heads = nn.linear(nn.layer_norm(x, [width], *next(norm)), *attend)
            heads = heads.view(batch, length, 3, -1, _HEAD).permute(2, 0, 3, 1, 4)
            mixed = nn.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + nn.linear(mixed.transpose(1, 2).flatten(2), *merge)
            hidden = nn.linear(nn.layer_norm(x, [width], *next(norm)), *up)
            x = x + nn.linear(nn.gelu(hidden, approximate="tanh"), *down)
        logits = nn.linear(nn.layer_norm(x, [width], *next(norm)), embeddings)
        return nn.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    pairs = [*norms, *(layer for block in blocks for layer in block)]
    return _training([embeddings, positions, *(x for pair in pairs for x in pair)], loss)


def mlp(random: Random, batch: int, width: int, compiled: bool = False) -> Steps:
    torch = import_module("torch")
    nn, layers = torch.nn.functional, _layers(random, [(width, width)] * 4)
    inputs, targets = random(batch, width), random(batch, width)

    def loss() -> Any:
        x = inputs
        for layer in layers[:-1]:
            x = nn.gelu(nn.linear(x, *layer))
        return nn.mse_loss(nn.linear(x, *layers[-1]), targets)

    parameters = [x for layer in layers for x in layer]
    return _training(parameters, torch.compile(loss) if compiled else loss)


def decoding(random: Random, width: int, depth: int, words: int, context: int = 256) -> Steps:
    """One token of a gated transformer in bfloat16."""
    nn = import_module("torch.nn.functional")
    shapes = [(2 * width, width), (width, width), (8 * width, width), (width, 4 * width)]
    blocks = [[_weights(random, *shape).bfloat16() for shape in shapes] for _ in range(depth)]
    embeddings = _weights(random, words, width).bfloat16()
    cache = random(2, 1, width // _HEAD, context, _HEAD).bfloat16()
    while True:
        x = embeddings[:1]
        for attend, merge, up, down in blocks:
            heads = nn.linear(nn.rms_norm(x, [width]), attend).view(2, 1, -1, 1, _HEAD)
            cache[:, :, :, -1:] = heads[1]
            x = x + nn.linear(nn.scaled_dot_product_attention(heads[0], *cache).view(1, -1), merge)
            gate, hidden = nn.linear(nn.rms_norm(x, [width]), up).chunk(2, 1)
            x = x + nn.linear(nn.silu(gate) * hidden, down)
        yield nn.linear(nn.rms_norm(x, [width]), embeddings).float()


def experts(random: Random, count: int, rows: int, width: int, hidden: int) -> Steps:
    torch = import_module("torch")
    weights = [_weights(random, hidden, width) for _ in range(count)]
    groups = random(rows, width).split(random(rows, count).argmax(1).bincount(None, count).tolist())
    while True:
        yield torch.cat([x @ w.T for x, w in zip(groups, weights, strict=True)])


def k_means(random: Random, count: int, clusters: int, width: int) -> Steps:
    points, centres = random(count, width), random(clusters, width)
    while True:
        distances, nearest = centres.square().sum(1).addmm(points, centres.T, alpha=-2).min(1)
        sums = centres.index_add(0, nearest, points)
        centres = sums / (1 + nearest.bincount(None, clusters)[:, None])
        yield distances


def cdist(random: Random, queries: int, count: int, width: int) -> Steps:
    torch, x, y = import_module("torch"), random(queries, width), random(count, width)
    while True:
        yield torch.cdist(x, y)


def lu_factor(random: Random, side: int) -> Steps:
    """Pivots may differ with the rounding, so the product of the factors is what is checked."""
    torch, matrix = import_module("torch"), random(side, side)
    rows, lower, upper = torch.lu_unpack(*torch.linalg.lu_factor(matrix))
    yield rows @ (lower @ (upper @ random(side)))
    del rows, lower, upper
    while True:
        yield torch.linalg.lu_factor(matrix).pivots


def product(random: Random, side: int) -> Steps:
    a, b = random(side, side), random(side, side)
    while True:
        yield a @ b
