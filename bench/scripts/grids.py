"""Time loops over grids."""

from typing import Any

from .catalogue import noise, script


@script(100, 1400)
def jacobi(np: Any, n: int) -> Any:
    a, b = noise(np, n, n), noise(np, n, n, seed=1)
    for _ in range(5):
        b[1:-1, 1:-1] = 0.2 * (
            a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]
        )
        a[1:-1, 1:-1] = 0.2 * (
            b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1]
        )
    return a


@script(24, 100)
def heat_cube(np: Any, n: int) -> Any:
    u = noise(np, n, n, n)
    for _ in range(8):
        centre = u[1:-1, 1:-1, 1:-1]
        u[1:-1, 1:-1, 1:-1] = centre + 0.1 * (
            (u[2:, 1:-1, 1:-1] - 2 * centre + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] - 2 * centre + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] - 2 * centre + u[1:-1, 1:-1, :-2])
        )
    return u


@script(150, 1000)
def maxwell(np: Any, n: int) -> Any:
    ex, ey, hz = np.zeros((n, n)), np.zeros((n, n)), noise(np, n, n)
    for step in range(12):
        ey[0, :] = np.sin(0.3 * step)
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return ex, ey, hz


@script(41, 500)
def cavity(np: Any, n: int) -> Any:
    """A fluid under a moving lid, with an inner loop for the pressure."""
    h, dt, viscosity = 2 / (n - 1), 0.5 / n**2, 0.1
    u, v, p = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    u[-1, :] = 1

    def along_x(f: Any) -> Any:
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def along_y(f: Any) -> Any:
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def around(f: Any) -> Any:
        return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]

    for _ in range(4):
        source = (along_x(u) + along_y(v)) / dt - along_x(u) ** 2 - along_y(v) ** 2
        source -= 2 * along_y(u) * along_x(v)
        for _ in range(15):
            old = p.copy()
            p[1:-1, 1:-1] = (around(old) - h**2 * source) / 4
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        east, north = u[1:-1, 1:-1].copy(), v[1:-1, 1:-1].copy()
        for f, push in ((u, along_x(p)), (v, along_y(p))):
            friction = viscosity * (around(f) - 4 * f[1:-1, 1:-1]) / h**2
            f[1:-1, 1:-1] += dt * (friction - east * along_x(f) - north * along_y(f) - push)
    return u, v, p


@script(64, 640)
def shallow_water(np: Any, n: int) -> Any:
    x, y = np.meshgrid(np.linspace(-1, 1, n), np.linspace(-1, 1, n))
    depth = 1 + 0.3 * np.exp(-20 * (x**2 + y**2))
    east, north = np.zeros_like(depth), np.zeros_like(depth)

    def advance(f: Any, flux_x: Any, flux_y: Any, ratio: Any) -> Any:
        mean = (np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1)) / 4
        outflow = np.roll(flux_x, -1, 1) - np.roll(flux_x, 1, 1)
        return mean - ratio * (outflow + np.roll(flux_y, -1, 0) - np.roll(flux_y, 1, 0))

    for _ in range(5):
        ratio = 0.2 / np.max(np.sqrt(9.8 * depth) + np.sqrt(east**2 + north**2) / depth)
        pressure, shear = 4.9 * depth**2, east * north / depth
        depth, east, north = (
            advance(depth, east, north, ratio),
            advance(east, east**2 / depth + pressure, shear, ratio),
            advance(north, shear, north**2 / depth + pressure, ratio),
        )
    return depth, east, north


@script(24, 160)
def lattice_boltzmann(np: Any, n: int) -> Any:
    """Flow past a disc. The last axis holds nine directions."""
    cx, cy = [0, 0, 1, 1, 1, 0, -1, -1, -1], [0, 1, 1, 0, -1, -1, -1, 0, 1]
    weights = [4 / 9, *[1 / 9, 1 / 36] * 4]
    x, y = np.meshgrid(np.arange(4 * n), np.arange(n))
    disc = (x - n) ** 2 + (y - n / 2) ** 2 < (n / 4) ** 2
    f = 1 + 0.01 * noise(np, n, 4 * n, 9)
    f[:, :, 3] += 2
    for _ in range(4):
        for i in range(9):
            f[:, :, i] = np.roll(f[:, :, i], (cy[i], cx[i]), axis=(0, 1))
        bounced = f[disc, :][:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
        density = np.sum(f, axis=2)
        ux = np.sum(f * np.array(cx), axis=2) / density
        uy = np.sum(f * np.array(cy), axis=2) / density
        balance = np.zeros(f.shape)
        for i, weight in enumerate(weights):
            along = cx[i] * ux + cy[i] * uy
            shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2)
            balance[:, :, i] = density * weight * shape
        f += (balance - f) / 0.6
        f[disc, :] = bounced
    return f


@script(64, 1000)
def life(np: Any, n: int) -> Any:
    cells = (noise(np, n, n) < 0.3).astype(np.int32)
    for _ in range(8):
        above = cells[:-2, :-2] + cells[:-2, 1:-1] + cells[:-2, 2:]
        below = cells[2:, :-2] + cells[2:, 1:-1] + cells[2:, 2:]
        count = above + below + cells[1:-1, :-2] + cells[1:-1, 2:]
        alive = (count == 3) | ((count == 2) & (cells[1:-1, 1:-1] == 1))
        cells[...] = 0
        cells[1:-1, 1:-1][alive] = 1
    return cells


@script(32, 160)
def limited_diffusion(np: Any, n: int) -> Any:
    """Fourth-order smoothing of 60 layers, with fluxes that may not run uphill."""
    f = noise(np, n, n, 60)
    for _ in range(2):
        curve = 4 * f[1:-1, 1:-1] - (f[2:, 1:-1] + f[:-2, 1:-1] + f[1:-1, 2:] + f[1:-1, :-2])
        down = curve[1:, 1:-1] - curve[:-1, 1:-1]
        down = np.where(down * (f[2:-1, 2:-2] - f[1:-2, 2:-2]) > 0, 0, down)
        across = curve[1:-1, 1:] - curve[1:-1, :-1]
        across = np.where(across * (f[2:-2, 2:-1] - f[2:-2, 1:-2]) > 0, 0, across)
        f[2:-2, 2:-2] -= 0.02 * (down[1:] - down[:-1] + across[:, 1:] - across[:, :-1])
    return f


@script(60, 700)
def implicit_heat(np: Any, n: int) -> Any:
    """Tridiagonal solves in alternating directions, a column at a time."""
    u, upper, right = noise(np, n, n), np.zeros((n, n)), np.zeros((n, n))
    for field in (u, u.T, u, u.T):
        for j in range(1, n - 1):
            pivot = 2 + 0.5 * upper[1:-1, j - 1]
            upper[1:-1, j] = -0.5 / pivot
            right[1:-1, j] = (field[1:-1, j] + 0.5 * right[1:-1, j - 1]) / pivot
        for j in range(n - 2, 0, -1):
            field[1:-1, j] = right[1:-1, j] - upper[1:-1, j] * field[1:-1, j + 1]
    return u
