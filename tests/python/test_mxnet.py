"""The real MXNet, in its own environment from `./dev peers`, as the oracle."""

import os
import pickle
import subprocess

import mx_scripts
import numpy as np
import plait.mx as mx
import pytest


@pytest.fixture(scope="module")
def oracle():
    command = [
        os.environ.get("PLAIT_MXNET_PYTHON", "build/deps/mxnet/bin/python"),
        mx_scripts.__file__,
    ]
    version, results = pickle.loads(subprocess.check_output(command))
    assert version == "1.9.1"
    return results


@pytest.mark.parametrize("script", mx_scripts.SCRIPTS)
def test_a_script_gives_what_it_gives_under_mxnet(script, oracle):
    results = zip(mx_scripts.results(script, mx), oracle[script.__name__], strict=True)
    for step, (ours, theirs) in enumerate(results):
        if isinstance(theirs, np.ndarray):
            np.testing.assert_allclose(
                ours, theirs, 1e-6, 1e-6, err_msg=f"step {step}", strict=True
            )
        else:
            assert ours == theirs


def test_topk_allows_one_match_fewer_than_mxnets(oracle):
    rows, _ = mx.nd.contrib.bipartite_matching(mx.nd.array(np.eye(4)), threshold=0.5, topk=2)
    assert (rows.asnumpy().tolist(), oracle["topk=2"].tolist()) == ([0, 1, -1, -1], [0, 1, 2, -1])
