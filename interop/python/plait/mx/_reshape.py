"""MXNet's codes in a shape."""

from collections.abc import Sequence


def decoded(codes: Sequence[int], old: Sequence[int], reverse: bool) -> list[int]:
    """0 keeps an extent, -2 keeps the rest, -3 merges two, and -4 splits one into the next two."""
    order = -1 if reverse else 1
    pending, extents = list(codes[::order]), list(old[::order])
    shape: list[int] = []
    try:
        while pending:
            code = pending.pop(0)
            if code == -2:
                shape, extents = shape + extents, []
            elif code == -3:
                shape.append(extents.pop(0) * extents.pop(0))
            elif code == -4:
                whole, a, b = extents.pop(0), pending.pop(0), pending.pop(0)
                shape += [whole // b if a == -1 else a, whole // a if b == -1 else b]
            else:
                shape.append(extents[0] if code == 0 else code)
                extents = extents[1:]
    except (IndexError, ZeroDivisionError):
        raise ValueError(
            f"reshape: the codes {tuple(codes)} do not fit shape {tuple(old)}"
        ) from None
    return shape[::order]
