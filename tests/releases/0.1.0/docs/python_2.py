import numpy as np
import plait

host = np.ones(1000)
y = plait.from_dlpack(host) + 1
host[:] = 7  # Too late to affect y.
assert y.max() == 2

total = plait.zeros(1000)
view = np.from_dlpack(plait.offer(total, read_only=True, sharing="deferred"))
total += plait.from_dlpack(host, sharing="deferred")
plait.wait(total)
assert view[0] == 7
