"""The operators around NMS. MXNet's results are compared in test_mxnet.py."""

import numpy as np
import plait
import pytest
from mx_scripts import boxes

rng = np.random.RandomState(0)


def test_the_kept_indices_name_the_rows_that_nms_gives():
    rows = np.concatenate(
        [rng.randint(0, 3, (2, 60, 1)), rng.rand(2, 60, 1), boxes(rng, 2, 60)], -1
    )
    options = {"overlap_thresh": 0.3, "valid_thresh": 0.2, "id_index": 0}
    kept = plait.box_nms_indices(rows, **options).numpy()[..., None]
    assert 10 < (kept >= 0).sum() < 100
    expected = np.where(kept >= 0, np.take_along_axis(rows, kept, 1), -1)
    np.testing.assert_array_equal(plait.box_nms(rows, **options), expected)


def test_iou_within_batches_is_that_of_each_pair_of_lists():
    a, b = boxes(rng, 2, 3, 150), boxes(rng, 3, 90)
    expected = [
        [plait.box_iou(a[i, j], b[j], "center").numpy() for j in range(3)] for i in range(2)
    ]
    np.testing.assert_array_equal(plait.batched_box_iou(a, b, "center"), expected)
    assert plait.batched_box_iou(a[:, :, :0], b).shape == (2, 3, 0, 90)
    with pytest.raises(ValueError, match="do not broadcast"):
        plait.batched_box_iou(a[:, 0], b)


@pytest.mark.parametrize("format", ["corner", "center"])
def test_decoding_undoes_encoding(format):
    truth, anchors = boxes(rng, 2, 9), boxes(rng, 9)
    coding = {"stds": (0.1, 0.1, 0.2, 0.2), "format": format}
    offsets = plait.box_encode(truth, anchors, **coding)
    np.testing.assert_allclose(plait.box_decode(offsets, anchors, **coding), truth, atol=1e-12)


def test_offsets_are_shifts_and_logarithms_of_ratios():
    offsets = plait.box_encode([1, 0, 5, 4], [0, 0, 2, 4], stds=(0.5, 1, 1, 1))
    assert offsets.tolist() == pytest.approx([2, 0, np.log(2), 0])


def test_results_with_two_parts_have_names():
    best, matching = plait.topk([1, 3], 1), plait.bipartite_matching([[0, 1]], 0.5)
    assert (best.values.item(), best.indices.item(), matching.rows.item()) == (3, 1, 1)
