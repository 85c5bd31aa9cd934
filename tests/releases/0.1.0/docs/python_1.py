import numpy as np
import plait

scores = plait.Rng(7).uniform((10, 100))
rows, cols = plait.bipartite_matching(scores, threshold=1e-12)  # Returns at once.
best = scores[plait.arange(10), rows].sum()
assert float(best) > 9  # Whatever needs a value waits for it.

view = np.from_dlpack(plait.asarray([0, 5]))  # The export alone keeps the memory alive.
assert view.tolist() == [0, 5]
