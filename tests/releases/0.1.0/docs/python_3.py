import threading
import plait

x, y, log = plait.arange(4.0), plait.empty(4), plait.Var("log")


def smooth(context):
    context.view(y)[:] = context.view(x).cumsum() / 2


def send(context, done):
    lines.append(context.view(y).tolist())
    threading.Timer(0.01, done).start()  # No worker waits meanwhile.


lines = []
with plait.trace("trace.json"):  # For Perfetto; .dot gives a graph and .txt a summary.
    plait.push(smooth, reads=[x], overwrites=[y])
    plait.push_async(send, reads=[y], writes=[log], name="send")
    y += 1  # Runs after the send has completed.
assert lines == [[0, 0.5, 1.5, 3]]
