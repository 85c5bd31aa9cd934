"""Python loops over single elements and tiny vectors."""

from typing import Any

from .catalogue import noise, script


@script(20, 150, by_element=True)
def gauss_seidel(np: Any, n: int) -> Any:
    u = noise(np, n, n)
    for _ in range(3):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4
    return u


@script(30, 250, by_element=True)
def edit_distance(np: Any, n: int) -> Any:
    a, b = ((noise(np, n, seed=seed) * 4).astype(np.int8) for seed in range(2))
    cost = np.zeros((n + 1, n + 1), dtype=np.int32)
    cost[0, :] = cost[:, 0] = np.arange(n + 1)
    for i in range(n):
        for j in range(n):
            swap = cost[i, j] + (a[i] != b[j])
            cost[i + 1, j + 1] = min(swap, cost[i, j + 1] + 1, cost[i + 1, j] + 1)
    return cost


@script(16, 150, by_element=True)
def ising(np: Any, n: int) -> Any:
    spin, luck = np.where(noise(np, n, n) < 0.5, -1, 1), noise(np, n, n, seed=1)
    for i in range(n):
        for j in range(n):
            near = spin[i - 1][j] + spin[(i + 1) % n][j] + spin[i][j - 1] + spin[i][(j + 1) % n]
            if luck[i, j] < np.exp(-0.8 * spin[i, j] * near):
                spin[i, j] *= -1
    return spin


@script(100, 3000)
def orbit(np: Any, n: int) -> Any:
    """The classical Runge-Kutta method on a state of four numbers."""

    def rate(state: Any) -> Any:
        return np.concatenate([state[2:], -state[:2] / np.sum(state[:2] ** 2) ** 1.5])

    path, dt = np.zeros((n, 4)), 0.01
    path[0] = np.array([1.0, 0.0, 0.0, 1.1])
    for i in range(n - 1):
        k1 = rate(path[i])
        k2 = rate(path[i] + dt / 2 * k1)
        k3 = rate(path[i] + dt / 2 * k2)
        k4 = rate(path[i] + dt * k3)
        path[i + 1] = path[i] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path
