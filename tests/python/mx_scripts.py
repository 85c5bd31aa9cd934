"""Scripts in MXNet's spelling. Each takes the module `mx`, and yields arrays and other values.

Run as a program, under the real MXNet, this pickles what each of them yields.
"""

import pickle
import sys

import numpy as np


def creation(mx):
    nd = mx.nd
    yield from (
        nd.array([]),
        nd.array([[1, 2]]),
        nd.array(np.arange(3)),
        nd.array([0, 5], dtype="int64"),
    )
    yield from (
        nd.zeros((2, 1)),
        nd.ones(3, mx.cpu(), np.int32),
        nd.array(nd.ones(1, dtype="uint8")),
    )
    x = nd.ones(2, ctx=mx.cpu(1))
    yield repr(x), str((x + 1).context), x.as_in_context(mx.cpu(1)) is x, x.dtype.__name__
    yield repr(x.as_in_context(mx.cpu())), x.size, x.ndim, len(x), float(x[0].asscalar())
    yield nd.random.uniform().shape, nd.random.uniform(0, 1, (2, 3), ctx=mx.cpu()).dtype.__name__


def arithmetic(mx):
    for dtype in "float32", "int32":
        x = mx.nd.array([[1, 2, 3], [4, 5, 6]], dtype=dtype)
        yield from (
            x + x[0],
            1 - x,
            x * 2.5,
            x / 2,
            12 / x,
            x % 4,
            x**2,
            -x,
            x > 2,
            x == x[0],
            x >= 3,
        )
        row = x[1]
        row *= 2
        x -= 1
        yield x


def products(mx):
    nd = mx.nd
    a, b = (nd.array(np.arange(24).reshape(shape)) for shape in [(2, 3, 4), (4, 3, 2)])
    yield from (nd.dot(a, b), nd.dot(a[0], b[:, 0]), nd.dot(a[0, 0], a[0, 1]))
    yield from (nd.dot(a, a, transpose_a=True), nd.dot(a, a, transpose_b=True))


def indexing(mx):
    nd = mx.nd
    x = nd.array(np.arange(2 * 30 * 31).reshape(2, 30, 31, 1, 1)).swapaxes(1, 2)
    yield from (x[[0, 1]], x[nd.array([1, 0])], x[-1, 2:5], x[0, 0, 0, 0, 0], x[0].T)
    x[0] = 1
    x[1, 3:] = nd.ones((30, 1, 1)) * 2
    yield x


def sharing(mx):
    x = mx.nd.ones(3)
    y = mx.nd.from_dlpack(x.to_dlpack_for_write())
    y += 1
    mx.nd.waitall()
    yield from (x, mx.nd.from_dlpack(x.to_dlpack_for_read()))


def matching(mx):
    rng = np.random.RandomState(1)
    for i in range(200):
        shape = tuple(rng.randint(1, 12, 2 + i % 2))
        scores = mx.nd.array(rng.rand(*shape), dtype=["float32", "float64"][i % 3 == 0])
        yield from mx.nd.contrib.bipartite_matching(
            scores, threshold=[1e-12, 0.5, 0.9][i % 5 % 3], is_ascend=bool(rng.randint(2))
        )


def boxes(rng, *shape):
    corner = rng.rand(*shape, 2)
    return np.concatenate([corner, corner + rng.rand(*shape, 2)], axis=-1)


def overlap(mx):
    rng = np.random.RandomState(2)
    for i in range(100):
        a, b = (mx.nd.array(boxes(rng, *rng.randint(1, 6, rng.randint(1, 3)))) for _ in "ab")
        yield mx.nd.contrib.box_iou(a, b, format=["corner", "center"][i % 2])


def suppression(mx):
    rng = np.random.RandomState(3)
    for _ in range(200):
        shape = (*rng.randint(1, 4, rng.randint(2)), rng.randint(1, 30))
        classes, scores = rng.randint(0, 3, (*shape, 1)), rng.rand(*shape, 1)
        yield mx.nd.contrib.box_nms(
            mx.nd.array(np.concatenate([classes, scores, boxes(rng, *shape)], axis=-1)),
            overlap_thresh=float(rng.choice([0.1, 0.3, 0.5])),
            valid_thresh=float(rng.choice([0, 0.4])),
            topk=int(rng.choice([-1, 1, 5])),
            id_index=int(rng.choice([-1, 0])),
            background_id=int(rng.choice([-1, 0])),
            force_suppress=bool(rng.randint(2)),
            in_format=str(rng.choice(["corner", "center"])),
            out_format=str(rng.choice(["corner", "center"])),
        )


def rearranging(mx):
    nd = mx.nd
    x = nd.array(np.arange(24).reshape(2, 3, 4))
    codes = (
        (4, 0, 2),
        (-1,),
        (0, -1),
        (-2, 1),
        (2, -2),
        (-3, 4),
        (0, -3),
        (-4, 1, 2, -2),
        (2, -4, -1, 3, -2),
    )
    yield from (nd.reshape(x, shape) for shape in codes)
    yield from (x.reshape(0, -1), x.reshape(shape=(-1, 0), reverse=True), x.transpose((2, 0, 1)))
    yield from (nd.concat(x, x + 1), nd.concat(x, x, dim=-1), nd.transpose(x))
    yield from (nd.slice_axis(x, 1, 1, None), x.slice_axis(axis=-1, begin=-3, end=-1))
    yield from (*nd.split(x, 2, axis=2), *x.split(3, squeeze_axis=True), nd.split(x, num_outputs=1))
    yield from (nd.exp(x / 24), nd.softmax(x * 10), nd.softmax(x, axis=1, temperature=7))
    nd.reshape(x, (6, 4))[0] = -1
    x.reshape(6, 4)[1] = -2
    yield x


def coding(mx):
    nd, rng = mx.nd, np.random.RandomState(4)
    for format in "corner", "center":
        for clip in -1, 0.05:
            offsets, anchors = nd.array(rng.randn(2, 9, 4)), nd.array(boxes(rng, 1, 9))
            yield mx.contrib.nd.box_decode(offsets, anchors, 0.1, 0.15, 0.2, 0.25, clip, format)
    samples, matches = nd.array(rng.randint(-1, 2, (2, 9))), nd.array(rng.randint(0, 3, (2, 9)))
    anchors, refs = (nd.array(boxes(rng, 2, n) + np.array([0, 0, 1, 1])) for n in (9, 3))
    means, stds = nd.array([0, 0.1, 0.2, 0.3]), nd.array([0.5, 0.5, 1, 2])
    yield from nd.contrib.box_encode(samples, matches, anchors, refs, means, stds)


def single_shot_detector(mx):
    nd, rng = mx.nd, np.random.RandomState(5)
    scores = nd.softmax(nd.array(rng.randn(2, 50 * 4)).reshape(0, -1, 4), axis=-1)
    found = nd.contrib.box_decode(
        nd.array(rng.randn(2, 50, 4)), nd.array(boxes(rng, 1, 50)), 0.1, 0.1, 0.2, 0.2
    )
    classes = nd.split(scores.slice_axis(axis=-1, begin=1, end=None), num_outputs=3, axis=-1)
    rows = [nd.concat(score * 0 + i, score, found, dim=-1) for i, score in enumerate(classes)]
    yield mx.contrib.nd.box_nms(nd.concat(*rows, dim=1), 0.45, 0.2, id_index=0)


SCRIPTS = (
    creation,
    arithmetic,
    products,
    indexing,
    sharing,
    matching,
    overlap,
    suppression,
    rearranging,
    coding,
    single_shot_detector,
)


def results(script, mx):
    return [x.asnumpy() if isinstance(x, mx.nd.NDArray) else x for x in script(mx)]


if __name__ == "__main__":
    import mxnet

    everything = {script.__name__: results(script, mxnet) for script in SCRIPTS}
    scores = mxnet.nd.array(np.eye(4))
    everything["topk=2"] = mxnet.nd.contrib.bipartite_matching(scores, threshold=0.5, topk=2)[
        0
    ].asnumpy()
    pickle.dump((mxnet.__version__, everything), sys.stdout.buffer)
