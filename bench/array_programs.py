"""Array code from real work, written once for every library. `xp` is an array_libraries.Library."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def swiglu(xp: Any, x: Any, gate: Any) -> Any:
    return x * gate / (1 + xp.exp(-gate))


def leaky_relu(xp: Any, x: Any, bias: Any) -> Any:
    y = xp.shared(x - bias)
    return xp.where(y > 0, y, 0.01 * y)


def adam(xp: Any, weights: Any, gradient: Any, first: Any, second: Any) -> Any:
    first = xp.shared(0.9 * first + 0.1 * gradient)
    second = xp.shared(0.999 * second + 0.001 * gradient * gradient)
    return weights - 0.001 * (first / 0.65) / (xp.sqrt(second / 0.01) + 1e-8), first, second


def softmax(xp: Any, x: Any) -> Any:
    powers = xp.shared(xp.exp(x - xp.max(x, axis=-1, keepdims=True)))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, scale: Any, shift: Any) -> Any:
    centred = xp.shared(x - xp.mean(x, axis=-1, keepdims=True))
    variance = xp.mean(centred * centred, axis=-1, keepdims=True)
    return centred / xp.shared(xp.sqrt(variance + 1e-5)) * scale + shift


def squared_error(xp: Any, x: Any, y: Any) -> Any:
    return xp.mean((x - y) ** 2)


def distances(xp: Any, a: Any, b: Any) -> Any:
    return xp.sqrt(xp.sum((a[:, None, :] - b[None, :, :]) ** 2, axis=-1))


def black_scholes(xp: Any, price: Any, strike: Any, years: Any) -> Any:
    def normal(d: Any) -> Any:  # Abramowitz and Stegun, 26.2.17.
        k = xp.shared(1 / (1 + 0.2316419 * xp.abs(d)))
        series = k * (
            0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.821256 + k * 1.3302744)))
        )
        tail = xp.shared(0.39894228 * xp.exp(-0.5 * d * d) * series)
        return xp.where(d > 0, 1 - tail, tail)

    rate, volatility = 0.02, 0.3
    spread = xp.shared(volatility * xp.sqrt(years))
    d = xp.shared((xp.log(price / strike) + (rate + volatility**2 / 2) * years) / spread)
    return price * normal(d) - strike * xp.exp(-rate * years) * normal(xp.shared(d - spread))


def heat(xp: Any, u: Any) -> Any:
    u, v = xp.copy(u), xp.copy(u)
    for _ in range(4):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u, v = xp.set_interior(v, 0.6 * u[1:-1, 1:-1] + 0.1 * around), u
        del around
    return u


def forces(xp: Any, x: Any, y: Any, z: Any, mass: Any) -> Any:
    dx, dy, dz = (xp.shared(p[None, :] - p[:, None]) for p in (x, y, z))
    pull = xp.shared(mass * (dx * dx + dy * dy + dz * dz + 0.01) ** -1.5)
    return tuple(xp.sum(d * pull, axis=1) for d in (dx, dy, dz))


def column_variance(xp: Any, x: Any) -> Any:
    return xp.mean((x - xp.mean(x, axis=0)) ** 2, axis=0)


def long_formula(xp: Any, salt: Any, heat: Any, depth: Any) -> Any:
    """300 operators, in the shape of an equation of state: a ratio of fitted polynomials."""
    root = xp.sqrt(salt)
    factors = (salt, root, depth, salt * root, salt * depth, depth * depth)
    named = []  # As named temporaries do, these live until the return.
    sums = [salt, heat, depth]
    for k in range(36):
        cubic = 1 / (k + 1) + heat * (0.3 / (k + 2) + heat * (0.1 / (k + 3) + heat * (k / 500)))
        term = cubic * factors[k % 6]
        sums[k % 3] = sums[k % 3] + term
        named += [cubic, term, sums[k % 3]]
    above, below, scale = sums
    return above / below + xp.log(scale) * xp.sqrt(below) / (scale + depth) - root


@dataclass(frozen=True)
class Program:
    compute: Callable[..., Any]
    # Its inputs' shapes, if its largest array is to have `side` squared elements.
    shapes: Callable[[int], list[Shape]]


def points(side: int) -> list[Shape]:
    axes = min(side // 2, 64)
    return [(round(side / math.sqrt(axes)), axes)] * 2


PROGRAMS = {
    program.compute.__name__: program
    for program in (
        Program(gelu, lambda side: [(side, side)]),
        Program(swiglu, lambda side: [(side, side)] * 2),
        Program(leaky_relu, lambda side: [(side, side), (side,)]),
        Program(adam, lambda side: [(side * side,)] * 4),
        Program(softmax, lambda side: [(side, side)]),
        Program(layer_norm, lambda side: [(side, side), (side,), (side,)]),
        Program(column_variance, lambda side: [(side, side)]),
        Program(squared_error, lambda side: [(side * side,)] * 2),
        Program(distances, points),
        Program(black_scholes, lambda side: [(side * side,)] * 3),
        Program(heat, lambda side: [(side, side)]),
        Program(forces, lambda side: [(side,)] * 4),
    )
}

# `x` is 64 float64 elements.
ELEMENT_LOOPS = ("x[5]", "x[5] = 1.5", "x[5] += 0.0")
ELEMENT_STATEMENTS = (
    *ELEMENT_LOOPS,
    "float(x[5])",
    "bool(x[5] > 0)",
    "x[x > 1]",
    "x[x > 2] = 0",
)

# Calls that Plait leaves to NumPy. `x` is a vector of 64 elements and `m` a 3 by 3 matrix.
FALLBACKS = (
    "xp.cbrt(x)",
    "xp.cbrt(2.0)",
    "xp.median(x)",
    "xp.interp(x, x, x)",
    "xp.linalg.solve(m, m)",
    "xp.linalg.eigh(m)",
    "xp.fft.irfft(x)",
    "xp.nonzero(m)",
    "xp.add.reduce(x)",
    "xp.add(x, 0, out=x, where=True)",
    "xp.sum(x, where=True)",
    "xp.vstack([x, x])",
    "xp.split(x, 4)",
    "xp.zeros(3, 'U2').size",
    "x.searchsorted(1)",
    "xp.random.normal(0, 0, 8)",
)

# `x`, `y` and `mask` are square, and `row` is one of their rows. `d` is float64, `i` int64, `h`
# int16, `u` uint8, `z` and `w` complex128, and the rest float32. `marked` is `y[mask]`, `order` is
# a permutation of the vector `flat`, and `target` is written. The others' last axes are as long as
# their names say.
OPERATORS = (
    "x + y",
    "d + d",
    "h + h",
    "u * u",
    "x * 2",
    "x / y",
    "x + row",
    "x + row[:, None]",
    "x + d",
    "x.T + y",
    "x[:, ::2] + y[:, ::2]",
    "x3 + x3[0]",
    "x > y",
    "xp.where(mask, x, y)",
    "x[mask]",
    "xp.set_marked(target, mask, 0)",
    "xp.set_marked(target, mask, marked)",
    "flat[order]",
    "xp.maximum(x, y)",
    "x ** 2",
    "x ** 0.5",
    "x ** -1",
    "x ** y",
    "d ** 3",
    "d ** 0.3",
    "z + w",
    "z * w",
    "z / w",
    "z * d",
    "z ** 2",
    "xp.abs(z)",
    "xp.exp(z)",
    "xp.where(mask, z, w)",
    "i // 7",
    "i % 7",
    "xp.sqrt(x)",
    "xp.exp(x)",
    "xp.exp(d)",
    "xp.log(x)",
    "xp.tanh(x)",
    "xp.sin(x)",
    "xp.tan(x)",
    "xp.tan(d)",
    "xp.log10(x)",
    "xp.log10(d)",
    "xp.atan2(x, y)",
    "xp.floor(x)",
    "xp.astype(x, xp.float64)",
    "xp.astype(x, xp.int32)",
    "xp.astype(u, xp.float32)",
    "xp.copy(x)",
    "xp.zeros(x.shape, dtype=xp.float32)",
    "xp.sum(x)",
    "xp.sum(i)",
    "xp.sum(z)",
    "xp.sum(mask)",
    "xp.sum(x, axis=0)",
    "xp.sum(x, axis=1)",
    "xp.sum(x3, axis=0)",
    "xp.sum(x3, axis=1)",
    "xp.mean(d, axis=1)",
    "xp.linalg.norm(x, axis=1)",
    "xp.diff(x)",
    "xp.max(x)",
    "xp.max(x, axis=0)",
    "xp.max(x21, axis=1)",
    "xp.argmax(x, axis=0)",
    "xp.argmax(x, axis=1)",
    "xp.sort(x21)",
    "xp.sort(x)",
    "x44 @ x44",
    "x44 @ x44[:, :, :1]",
    "x @ row",
    "flat @ flat",
)
