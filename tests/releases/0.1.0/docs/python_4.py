import plait.mx as mx
from plait.mx import nd

scores = nd.array([[0.5, 0.6], [0.1, 0.2], [0.3, 0.4]], ctx=mx.cpu())
rows, cols = nd.contrib.bipartite_matching(scores, threshold=1e-12, is_ascend=False)
assert rows.asnumpy().tolist() == [1.0, -1.0, 0.0]
