"""Statistics and small neural networks."""

from typing import Any

from .catalogue import noise, script


@script(300, 50_000)
def k_means(np: Any, n: int) -> Any:
    points = noise(np, n, 4)
    centres = points[:8].copy()
    for _ in range(5):
        nearest = np.argmin(((points[:, None, :] - centres) ** 2).sum(axis=2), axis=1)
        for k in range(8):
            centres[k] = points[nearest == k].mean(axis=0)
    return centres


@script(32, 4000)
def perceptron(np: Any, n: int) -> Any:
    x, target = noise(np, n, 20), noise(np, n, 1) > 0.5
    first, second, bias = noise(np, 20, 64) - 0.5, noise(np, 64, 1) - 0.5, np.zeros(64)
    for _ in range(20):
        hidden = np.tanh(x @ first + bias)
        guess = 1 / (1 + np.exp(-hidden @ second))
        error = (guess - target) / n
        back = (error @ second.T) * (1 - hidden**2)
        second -= 0.1 * hidden.T @ error
        first -= 0.1 * x.T @ back
        bias -= 0.1 * back.sum(axis=0)
    return first, -np.mean(np.where(target, np.log(guess), np.log(1 - guess)))


@script(16, 512)
def transformer(np: Any, n: int) -> Any:
    x = noise(np, n, 128).astype(np.float32)
    mix, widen = ((noise(np, 128, k * 128).astype(np.float32) - 0.5) / 8 for k in (3, 4))
    causal = (1 - np.tri(n, dtype=np.float32)) * -1e9

    def normalised(x: Any) -> Any:
        centred = x - np.mean(x, axis=-1, keepdims=True)
        return centred / np.sqrt(np.var(x, axis=-1, keepdims=True) + 1e-5)

    def attend(q: Any, k: Any, v: Any) -> Any:
        scores = q @ k.T / 32**0.5 + causal
        weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
        return weights / np.sum(weights, axis=-1, keepdims=True) @ v

    for _ in range(4):
        heads = [np.split(part, 4, axis=-1) for part in np.split(normalised(x) @ mix, 3, axis=-1)]
        x = x + np.hstack([attend(q, k, v) for q, k, v in zip(*heads, strict=True)])
        wide = normalised(x) @ widen
        x = x + 0.5 * wide * (1 + np.tanh(0.8 * (wide + 0.044715 * wide**3))) @ widen.T
    return x


@script(2, 48)
def convolution(np: Any, n: int) -> Any:
    images = noise(np, n, 20, 20, 3).astype(np.float32)
    filters = noise(np, 5, 5, 3, 16).astype(np.float32) - 0.5
    out = np.empty((n, 16, 16, 16), dtype=np.float32)
    for i in range(16):
        for j in range(16):
            patch = images[:, i : i + 5, j : j + 5, :, np.newaxis]
            out[:, i, j, :] = np.sum(patch * filters, axis=(1, 2, 3))
    return np.maximum(out, 0).reshape(n, 8, 2, 8, 2, 16).max(axis=(2, 4))


@script(50, 600)
def correlation(np: Any, n: int) -> Any:
    data = noise(np, 2 * n, n)
    deviation = np.std(data, axis=0)
    deviation[deviation <= 0.1] = 1
    data -= np.mean(data, axis=0)
    data /= np.sqrt(2 * n) * deviation
    result = np.eye(n)
    for i in range(n - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result
