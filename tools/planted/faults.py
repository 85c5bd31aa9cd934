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
        "engine/src/deps/tracker.cpp",
        "add_predecessors(op, history.predecessors(Mode::write));",
        "add_predecessors(op, history.predecessors(Mode::read));",
    ),
    Fault(
        "write-after-read edge missing in a graph",
        "release",
        "engine/src/deps/compiled_graph.cpp",
        "named.history.predecessors(use.mode())",
        "named.history.predecessors(Mode::read)",
    ),
    Fault(
        "commuting bodies overlap",
        "release",
        "engine/src/deps/commute_locks.cpp",
        "use.var().holder = &op;",
        "use.var().holder = nullptr;",
    ),
    Fault(
        "release before the last reader",
        "release",
        "engine/src/runtime/push.cpp",
        "tracker_.must_wait(lock, Internals::access(var, Mode::write))",
        "tracker_.must_wait(lock, Internals::access(var, Mode::read))",
    ),
    Fault(
        "wait_all misses what bodies push",
        "release",
        "engine/src/deps/tracker.cpp",
        "op.origin = parent != nullptr ? parent->origin : seq;",
        "op.origin = seq; (void)parent;",
    ),
    # Scheduling.
    Fault(
        "a commute follower is lost",
        "release",
        "engine/src/deps/commute_locks.cpp",
        "return mover.leader->followers.push(*follower);",
        "return;",
    ),
    Fault(
        "a job from the ring runs unlinked",
        "release",
        "engine/src/sched/batches.cpp",
        "if (device_.shared_.runner.link(*job) != nullptr) continue;",
        "",
    ),
    Fault(
        "a caller that leaves drops its next job",
        "release",
        "engine/src/sched/worker.cpp",
        "if (job != nullptr) hand_back(JobList(*job));",
        "",
    ),
    Fault(
        "a stale ticket runs its job",
        "release",
        "engine/src/sched/worker.cpp",
        "if (!job->claim(seq)) return nullptr;",
        "if (!job->claim(seq) && job->seq != seq) return nullptr;",
    ),
    # Sleeping and waking.
    Fault(
        "the watcher resigns without its last look",
        "asan",
        "engine/src/sched/cpu_device.cpp",
        "return ring_.empty() || watched_.exchange(true);",
        "return true;",
    ),
    Fault(
        "lost wake-up of a waiter",
        "asan",
        "engine/src/runtime/dispatcher.cpp",
        "sleep(end, key, at_most);",
        "sleep(end, std::max(key, end.prepare_wait()), at_most);",
    ),
    Fault(
        "lost wake-up of a lane",
        "asan",
        "engine/src/sched/queue_executor.cpp",
        "  --serving_;\n  unlock_and_call(guard);",
        "  --serving_;\n  guard.unlock();",
    ),
    Fault(
        "a job of negative priority is forgotten",
        "release",
        "engine/src/sched/cpu_device.cpp",
        "urgent_.top() < least_startable() || urgent_has_ticket_",
        "urgent_.top() < Top::zero || urgent_has_ticket_",
    ),
    # Memory orders.
    Fault(
        "an operation's end does not release",
        "tsan",
        "engine/src/deps/status.h",
        "compare_exchange_strong(plain, ended, std::memory_order_acq_rel,",
        "compare_exchange_strong(plain, ended, std::memory_order_acquire,",
    ),
    Fault(
        "a part is combined out of turn",
        "release",
        "engine/src/runtime/reductions.cpp",
        "op.unchecked = op.predecessors.size();",
        "op.unchecked = 0;",
    ),
    Fault(
        "a task that is woken early is lost",
        "release",
        "engine/src/runtime/coroutines.cpp",
        "if (op.phase.compare_exchange_strong(running, Phase::open)) return {};",
        "if (op.phase.compare_exchange_strong(running, Phase::open) || resumed) return {};",
    ),
    Fault(
        "the last handle does not acquire",
        "tsan",
        "engine/src/api/handles.cpp",
        "handles.fetch_sub(1, std::memory_order_acq_rel)",
        "handles.fetch_sub(1, std::memory_order_release)",
    ),
    # Failures.
    Fault(
        "an overwrite does not heal",
        "release",
        "engine/src/deps/failure_log.cpp",
        ": use.mode() == Mode::overwrite;",
        ": op.kind == OpKind::internal;",
    ),
    Fault(
        "a dropped completion succeeds",
        "release",
        "engine/src/api/handles.cpp",
        'fail(detail::make_error("its completion was dropped without firing"));',
        "(*this)();",
    ),
    Fault(
        "a refused push keeps its closure",
        "release",
        "engine/src/runtime/push.cpp",
        "if (type.destroy != nullptr) type.destroy(draft->closure.data());",
        "",
    ),
    Fault(
        "readers are forgotten before the commit",
        "release",
        "engine/src/deps/tracker.cpp",
        "add_predecessors(op, history.predecessors(Mode::write));",
        "const auto earlier = history.predecessors(Mode::write);"
        "history.forget([](OpRef) { return true; }); add_predecessors(op, earlier);",
    ),
    # The process.
    Fault(
        "exit does not drain",
        "release",
        "engine/src/process/process.cpp",
        "if (gettid() == getpid() || CallFrame::active()) drain_at_exit();",
        "",
    ),
    Fault(
        "fork does not drain",
        "release",
        "engine/src/process/process.cpp",
        "runtime->drain_for_fork();",
        "(void)runtime;",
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
        "engine/src/deps/operation.h",
        "entry->next = kept.exchange(entry);",
        'entry->next = kept.exchange(entry); asm("" : : "r"(new (std::nothrow) char[16]));',
    ),
    # Streams.
    Fault(
        "no event wait between streams",
        "release",
        "engine/src/runtime/streams.cpp",
        "state.stream->follow(*other.at(needed[stream]).event);",
        "(void)other;",
        on_streams=True,
    ),
]
