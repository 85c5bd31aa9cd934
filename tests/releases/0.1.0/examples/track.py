"""Tracks boxes through a video: track.py [FILE.npy], whose rows are frame, x1, y1, x2, y2.

Each frame's boxes are matched to the previous frame's by overlap. Every frame is pushed without
waiting, so the matchings run in parallel, and only the linking of tracks runs in order.
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
import plait

Frames = dict[int, list[int]]  # Each frame's rows.


def generated_scene() -> plait.Array:
    """Eight people cross the picture in turn, and the detector now and then misses one."""
    rows = []
    for frame in range(1, 301):
        for person in range(8):
            age = frame - 20 * person
            if 1 <= age <= 160 and (age + 7 * person) % 61 != 0:
                x, y = 4.0 * age, 45.0 * person
                rows.append((frame, x, y, x + 40, y + 90))
    return plait.asarray(rows)


def group_by_frame(detections: plait.Array) -> Frames:
    if detections.shape[1:] != (5,):
        raise ValueError(f"expected rows of frame, x1, y1, x2, y2, not shape {detections.shape}")
    frames = defaultdict(list)
    for row, frame in enumerate(detections[:, 0].tolist()):
        if frame % 1 != 0:
            raise ValueError(f"row {row} has frame {frame}, not a whole number")
        frames[int(frame)].append(row)
    return dict(sorted(frames.items()))


def track(detections: plait.Array, frames: Frames) -> plait.Array:
    """For each detection, how many boxes its track has up to and including it."""
    boxes = detections[:, 1:]
    lengths = plait.ones(len(detections), plait.int64)

    def link(
        match: plait.Array, now: list[int], earlier: list[int], context: plait.Context
    ) -> None:
        length = context.view(lengths)
        for row, partner in zip(now, context.view(match), strict=True):
            if partner >= 0:
                length[row] += length[earlier[partner]]

    for frame, rows in frames.items():
        if earlier := frames.get(frame - 1):
            match, _ = plait.bipartite_matching(plait.box_iou(boxes[rows], boxes[earlier]), 0.3)
            plait.push(partial(link, match, rows, earlier), [match], [lengths], name="link")
    return lengths


def main(path: str | None = None) -> None:
    detections = plait.load(path) if path else generated_scene()
    frames = group_by_frame(detections)
    lengths = np.from_dlpack(track(detections, frames))  # The export alone keeps the result alive.
    tracks = np.count_nonzero(lengths == 1)
    print(
        f"frames={max(frames) - min(frames) + 1 if frames else 0} detections={len(lengths)}",
        f"matches={len(lengths) - tracks} tracks={tracks} longest={lengths.max(initial=0)}",
    )


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit("usage: track.py [FILE.npy]")
    try:
        main(*sys.argv[1:])
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"track: {error}")
