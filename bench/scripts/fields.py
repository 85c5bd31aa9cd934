"""Formulas over many points, with masks and complex numbers."""

from typing import Any

from .catalogue import noise, script


@script(50, 700)
def gravity(np: Any, n: int) -> Any:
    position, velocity, mass = noise(np, n, 3), np.zeros((n, 3)), noise(np, n, 1, seed=1) / n
    for _ in range(6):
        x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
        dx, dy, dz = x.T - x, y.T - y, z.T - z
        pull = dx**2 + dy**2 + dz**2 + 0.01
        pull[pull > 0] = pull[pull > 0] ** -1.5
        velocity += 0.01 * np.hstack([(dx * pull) @ mass, (dy * pull) @ mass, (dz * pull) @ mass])
        position += 0.01 * velocity
    return position, np.sum(mass * velocity**2)


@script(60, 500)
def mandelbrot(np: Any, n: int) -> Any:
    c = np.linspace(-2, 0.6, n) + 1j * np.linspace(-1.2, 1.2, n)[:, None]
    z, steps = np.zeros(c.shape, dtype=np.complex128), np.zeros(c.shape, dtype=np.int64)
    for step in range(25):
        inside = np.abs(z) < 2
        steps[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return steps


@script(50, 600)
def newton_fractal(np: Any, n: int) -> Any:
    z = np.linspace(0.3, 2, n) + 1j * np.linspace(-0.4, 0.4, n)[:, None]
    for _ in range(8):
        error = z**3 - 1
        z = np.where(np.abs(error) > 1e-14, z - error / (3 * z * z), z)
    return z


@script(32, 400)
def wave_packet(np: Any, n: int) -> Any:
    """The nonlinear Schroedinger equation by split steps."""
    x, k = np.linspace(-4, 4, n), 2 * np.pi * np.fft.fftfreq(n, 8 / n)
    well = x**2 + x[:, None] ** 2
    drift = np.exp(-0.005j * (k**2 + k[:, None] ** 2))
    psi = np.exp(-well + 2j * x)
    for _ in range(6):
        psi = psi * np.exp(-0.01j * (well + np.abs(psi) ** 2))
        psi = np.fft.ifft2(drift * np.fft.fft2(psi))
    return psi, np.sum((psi * np.conj(psi)).real)


@script(10, 19)
def butterflies(np: Any, n: int) -> Any:
    """A Fourier transform of 2**n points, by doubling."""
    x = (noise(np, 2**n) + 0j).reshape(1, -1)
    while x.shape[1] > 1:
        rows, half = x.shape[0], x.shape[1] // 2
        turned = np.exp(-1j * np.pi * np.arange(rows) / rows)[:, None] * x[:, half:]
        x = np.concatenate([x[:, :half] + turned, x[:, :half] - turned])
    return x.ravel()


@script(2000, 1_000_000)
def great_circles(np: Any, n: int) -> Any:
    lat1, lon1, lat2, lon2 = (noise(np, n, seed=seed) for seed in range(4))
    a = np.sin((lat2 - lat1) / 2) ** 2
    a += np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    distance = 2 * 6371 * np.arctan2(np.sqrt(a), np.sqrt(1 - a))
    mercator = np.log(np.tan(np.pi / 4 + lat2 / 2))
    loss = 20 * np.log10(distance + 1) + distance**0.3
    return distance, mercator, loss


@script(1000, 500_000)
def moist_air(np: Any, n: int) -> Any:
    """A long formula with named temporaries: air that cools until it is just saturated."""
    heat, pressure = 260 + 40 * noise(np, n), 6e4 + 4e4 * noise(np, n, seed=1)
    vapour, cloud = 0.02 * noise(np, n, seed=2), np.zeros(n)
    for _ in range(4):
        celsius = heat - 273.15
        over_water = 611.2 * np.exp(17.62 * celsius / (243.12 + celsius))
        over_ice = 611.2 * np.exp(22.46 * celsius / (272.62 + celsius))
        liquid = np.clip((celsius + 20) / 20, 0, 1) ** 2
        partial = liquid * over_water + (1 - liquid) * over_ice
        saturated = 0.622 * partial / (pressure - 0.378 * partial)
        latent = 2.501e6 - 2370 * celsius + (1 - liquid) * 3.34e5
        capacity = 1005 * (1 - vapour - cloud) + 1850 * vapour + 4190 * cloud
        slope = latent * saturated / (461.5 * heat * heat)
        change = np.maximum((vapour - saturated) / (1 + latent / capacity * slope), -cloud)
        heat, vapour, cloud = heat + latent / capacity * change, vapour - change, cloud + change
    return heat, pressure / (287 * heat * (1 + 0.608 * vapour - cloud))


@script(2000, 500_000)
def ring_means(np: Any, n: int) -> Any:
    radius, brightness = noise(np, n), noise(np, n, seed=1)
    means = np.zeros(40)
    for i in range(40):
        ring = np.logical_and(i / 40 <= radius, radius < (i + 1) / 40)
        means[i] = brightness[ring].mean()
    return means


@script(40, 1200)
def integer_image(np: Any, n: int) -> Any:
    image = (noise(np, n, n, 3) * 255).astype(np.uint8)
    red, green, blue = (image[:, :, i].astype(np.int32) for i in range(3))
    grey = (77 * red + 150 * green + 29 * blue) >> 8
    edges = np.abs(grey[1:-1, 2:] - grey[1:-1, :-2]) + np.abs(grey[2:, 1:-1] - grey[:-2, 1:-1])
    levels = np.clip(edges * 3 // 2, 10, 255).astype(np.uint8)
    levels[levels < 40] = 0
    return levels, levels.sum(axis=0), (grey % 7 == 0).sum()
