"""Faults for plant.py to plant. Each replaces one piece of text, which must occur exactly once."""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    preset: str  # The cheapest build that can see it.
    file: str
    sound: str
    faulty: str
    on_streams: bool = False  # Whether it takes the streams scenario, on the stand-in driver.


FAULTS = [
    # Order.
    Fault(
        "write-after-read edge missing",
        "release",
        "engine/src/push.cpp",
        "if (use.shared() || var.since.empty()) {",
        "if (true) {",
    ),
    Fault(
        "write-after-read edge missing in a graph",
        "release",
        "engine/src/graph.cpp",
        "if (use.shared() || history.readers.empty()) {",
        "if (true) {",
    ),
    Fault(
        "commuting bodies overlap",
        "release",
        "engine/src/run.cpp",
        "|| core.turns.take(op));",
        "|| !core.ended);",
    ),
    Fault(
        "release before the last reader",
        "release",
        "engine/src/push.cpp",
        "std::ranges::any_of(var.latest(), [&](Ref ref) { return records.pending(ref); });",
        "records.pending(var.writer);",
    ),
    Fault(
        "wait_all misses what bodies push",
        "release",
        "engine/src/push.cpp",
        "op.origin = origin_of(*parent);",
        "(void)parent;",
    ),
    # Sleeping and waking.
    Fault(
        "lost wake-up of a waiter",
        "asan",
        "engine/src/wait.cpp",
        "signal.sleep(ticket, until - now);",
        "signal.sleep(std::max(ticket, signal.ticket()), until - now);",
    ),
    Fault(
        "lost wake-up of a lane",
        "asan",
        "engine/src/side_lane.cpp",
        "  --serving_;",
        "  lock.unlock(); lock.lock(); --serving_;",
    ),
    Fault(
        "lost wake-up of the workers",
        "release",
        "engine/src/push.cpp",
        "  }\n  crew->notify_of_push();",
        "  }",
    ),
    # Memory orders.
    Fault(
        "an operation's end does not release",
        "tsan",
        "engine/src/operation.h",
        "compare_exchange_strong(plain, as, std::memory_order_release,",
        "compare_exchange_strong(plain, as, std::memory_order_relaxed,",
    ),
    Fault(
        "a loop's guest does not release",
        "tsan",
        "engine/src/loops.cpp",
        "guests.fetch_sub(1, std::memory_order_release);",
        "guests.fetch_sub(1, std::memory_order_relaxed);",
    ),
    Fault(
        "the last handle does not acquire",
        "tsan",
        "engine/src/handles.cpp",
        "handles.fetch_sub(1, std::memory_order_acq_rel)",
        "handles.fetch_sub(1, std::memory_order_release)",
    ),
    # Failures.
    Fault(
        "an overwrite does not heal",
        "release",
        "engine/src/failures.cpp",
        ": use.mode() == Mode::overwrite)",
        ": op.kind == OpKind::upkeep)",
    ),
    Fault(
        "a dropped completion succeeds",
        "release",
        "engine/src/handles.cpp",
        'fail(detail::make_error("its completion was dropped without firing"));',
        "(*this)();",
    ),
    Fault(
        "a refused push keeps its closure",
        "release",
        "engine/src/push.cpp",
        "if (type.destroy != nullptr) type.destroy(op.closure.data());",
        "",
    ),
    Fault(
        "a refused push forgets the readers",
        "release",
        "engine/src/push.cpp",
        "for (const Ref earlier : var.since) follower.follow(earlier);",
        "const std::span<const Ref> readers = var.since; use.var().since.resize(0);"
        "for (const Ref earlier : readers) follower.follow(earlier);",
    ),
    # The process.
    Fault(
        "exit does not drain",
        "release",
        "engine/src/process.cpp",
        "if (gettid() == getpid() || Frame::current != nullptr) drain_at_exit();",
        "",
    ),
    Fault(
        "fork does not drain",
        "release",
        "engine/src/process.cpp",
        "drain_for_fork(*core);",
        "(void)core;",
    ),
    # Memory.
    Fault(
        "an export without its reference",
        "release",
        "interop/src/dlpack_export.cpp",
        "array_ = detail::with_read_only(array, read_only);",
        "",
    ),
    Fault(
        "an export that borrows its shape",
        "release",
        "interop/src/dlpack_export.cpp",
        ".shape = shape_.data(),",
        ".shape = const_cast<std::int64_t*>(array.shape().data()),",
    ),
    Fault(
        "an import's deleter is not called",
        "release",
        "interop/src/dlpack_import.cpp",
        "if (tensor->deleter != nullptr) tensor->deleter(tensor);",
        "(void)tensor;",
    ),
    Fault(
        "scratch 8 bytes short",
        "asan",
        "storage/src/buffer.cpp",
        "memory = Memory::make(size, context.device());",
        "memory = Memory::make(size < 8 ? size : size - 8, context.device());",
    ),
    Fault(
        "an unchecked negative index",
        "release",
        "ops/portable/indexed_axis.h",
        "return index >= -length && index < length;",
        "return index < length;",
    ),
    Fault(
        "a small leak for each scratch",
        "release",
        "engine/src/handles.cpp",
        "kept->next = op.kept.exchange(kept);",
        'kept->next = op.kept.exchange(kept); asm("" : : "r"(new (std::nothrow) char[16]));',
    ),
    # Streams.
    Fault(
        "no event wait between streams",
        "release",
        "engine/src/streams.cpp",
        "stream_->follow(*other.at(needed[slot]).event);",
        "(void)other;",
        on_streams=True,
    ),
]
