"""Linear algebra written out: loops over short rows, and small matrix products."""

from typing import Any

from .catalogue import noise, script


def definite(np: Any, n: int) -> Any:
    a = noise(np, n, n)
    return a + a.T + n * np.eye(n)


@script(30, 250)
def cholesky(np: Any, n: int) -> Any:
    a = definite(np, n)
    for i in range(n):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return a


@script(40, 500)
def elimination(np: Any, n: int) -> Any:
    a, x = definite(np, n), noise(np, n)
    for k in range(n - 1):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
        x[k + 1 :] -= factors * x[k]
    for k in range(n - 1, -1, -1):
        x[k] = (x[k] - a[k, k + 1 :] @ x[k + 1 :]) / a[k, k]
    return x


@script(30, 200)
def gram_schmidt(np: Any, n: int) -> Any:
    q, r = definite(np, n), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.sqrt(np.sum(q[:, k] ** 2))
        q[:, k] /= r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ q[:, j]
            q[:, j] -= r[k, j] * q[:, k]
    return q, r


@script(30, 200)
def rank_update(np: Any, n: int) -> Any:
    a, c = noise(np, n, n), noise(np, n, n, seed=1)
    for i in range(n):
        c[i, : i + 1] *= 1.2
        for k in range(n):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return c


@script(100, 2000)
def conjugate_gradients(np: Any, n: int) -> Any:
    a, residual, x = definite(np, n), noise(np, n), np.zeros(n)
    direction, norm = residual.copy(), residual @ residual
    for _ in range(12):
        image = a @ direction
        length = norm / (direction @ image)
        x += length * direction
        residual -= length * image
        norm, last = residual @ residual, norm
        direction = residual + norm / last * direction
    return x


@script(4, 48)
def kalman(np: Any, n: int) -> Any:
    motion, sensor = np.eye(n) * 0.9 + noise(np, n, n) * 0.1 / n, noise(np, 2, n)
    state, spread = np.zeros(n), np.eye(n)
    for reading in noise(np, 200, 2):
        state = motion @ state
        spread = motion @ spread @ motion.T + 0.01 * np.eye(n)
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + np.eye(2))
        state = state + gain @ (reading - sensor @ state)
        spread = spread - gain @ sensor @ spread
    return state, spread


@script(60, 500)
def shortest_paths(np: Any, n: int) -> Any:
    length = (noise(np, n, n) * 1000).astype(np.int32)
    for k in range(n):
        length[:] = np.minimum(length, length[:, k, None] + length[k, :])
    return length


@script(300, 20_000)
def sparse_product(np: Any, n: int) -> Any:
    starts, columns = np.arange(n + 1) * 12, (noise(np, 12 * n) * n).astype(np.int64)
    values, x, y = noise(np, 12 * n, seed=1), noise(np, n), np.empty(n)
    for i in range(n):
        row = slice(starts[i], starts[i + 1])
        y[i] = values[row] @ x[columns[row]]
    return y
