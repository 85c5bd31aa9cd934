"""`mx.nd.contrib`, and `mx.contrib.nd`."""

from typing import Any, Literal

import numpy as np

import plait

from ._ndarray import NDArray, unwrap

__all__ = ["bipartite_matching", "box_decode", "box_encode", "box_iou", "box_nms"]


def bipartite_matching(
    data: NDArray, threshold: float, is_ascend: float = False, topk: int = -1
) -> list[NDArray]:
    """Each row's column and each column's row, or -1, in the dtype of the scores.

    float16 cannot hold every index, so its results are float32. A positive topk allows that many
    matches, as MXNet documents; MXNet itself returns one more. MXNet's positional order, with
    the flag before the threshold, is understood too.
    """
    if isinstance(threshold, bool | np.bool_):
        threshold, is_ascend = is_ascend, threshold
    scores = unwrap(data)
    dtype = plait.float32 if scores.dtype.itemsize < 4 else scores.dtype
    matching = plait.bipartite_matching(scores, threshold, bool(is_ascend), topk)
    return [NDArray(indices.astype(dtype), data.context) for indices in matching]


def box_iou(lhs: NDArray, rhs: NDArray, format: Literal["corner", "center"] = "corner") -> NDArray:
    """The intersection over union of every box of lhs with every box of rhs."""
    return NDArray(plait.box_iou(unwrap(lhs), unwrap(rhs), format), lhs.context)


def box_nms(data: NDArray, *arguments: Any, **options: Any) -> NDArray:
    """Non-maximum suppression, with the arguments of `plait.box_nms`, which are MXNet's."""
    if "force_suppress" in options:
        options["force_suppress"] = bool(options["force_suppress"])
    return NDArray(plait.box_nms(unwrap(data), *arguments, **options), data.context)


def box_encode(
    samples: NDArray,
    matches: NDArray,
    anchors: NDArray,
    refs: NDArray,
    means: NDArray,
    stds: NDArray,
) -> list[NDArray]:
    """Each anchor's offsets to the box of refs that it matches, and a mask of the positive samples.

    Boxes are in corner format. The offsets of other samples are 0.
    """
    positive = unwrap(samples)[..., None] > 0.5
    chosen = plait.where(positive, unwrap(matches)[..., None], 0).astype("int64")
    offsets = plait.box_encode(plait.take_along_axis(unwrap(refs), chosen, 1), unwrap(anchors))
    targets = plait.where(positive, (offsets - unwrap(means)) / unwrap(stds), 0)
    masks = plait.broadcast_to(positive, targets.shape).astype(targets.dtype)
    return [NDArray(targets, anchors.context), NDArray(masks, anchors.context)]


def box_decode(
    data: NDArray,
    anchors: NDArray,
    std0: float = 1,
    std1: float = 1,
    std2: float = 1,
    std3: float = 1,
    clip: float = -1,
    format: Literal["corner", "center"] = "center",
) -> NDArray:
    """The boxes, in corner format, that offsets from anchors of this format stand for."""
    boxes = plait.box_decode(
        unwrap(data),
        unwrap(anchors),
        stds=(std0, std1, std2, std3),
        anchor_format=format,
        clip=clip if clip > 0 else None,
    )
    return NDArray(boxes, data.context)
