/* The dependency protocol: deps/tracker.cpp, deps/commute_locks.cpp and runtime/push.cpp.
 *
 * One thread pushes every program of OPS operations over VARS variables, drops its handles, and
 * WORKERS threads run them. The ring is a channel here (relacy/lock_free.cpp checks it), the deques
 * and the queued are one set, and workers never sleep (pool.pml checks that).
 *
 *   -DCOMMUTES    operations may commute, which brings in commute locks and joins
 *   -DLINKS       a push may link its operation at once, as for large bodies or a priority
 *   -DCAPTURES    the first closure holds a handle, so a worker may drop the last one
 */

#ifndef OPS
#define OPS 3
#endif
#ifndef VARS
#define VARS 1
#endif
#ifndef DROPPED
#define DROPPED VARS /* How many of them lose their handles. */
#endif
#ifndef WORKERS
#define WORKERS 2
#endif
#ifdef COMMUTES
#define RECORDS (OPS + OPS * VARS) /* With the joins and the releases. */
#else
#define RECORDS (OPS + VARS)
#endif

#include "record.pml"

/* The properties. Each assertion names one, so that a failure does. */
hidden byte order_kept = 1;    /* A body starts after all earlier ones that conflict have ended. */
hidden byte one_at_a_time = 1; /* Bodies that commute on a variable do not overlap. */
hidden byte runs_once = 1;
hidden byte none_lost = 1;     /* When no thread can move, every operation has ended. */
hidden byte alive_in_use = 1;  /* No variable is released while an operation may touch it. */
hidden byte released_once = 1;

#define UNUSED 0
#define READ 1
#define WRITE 2
#define COMMUTE 3
#define mode(uses, v) (((uses) >> (2 * (v))) & 3)
#define shared(m) (m == READ || m == COMMUTE)
#define commutes(uses) (((uses) & ((uses) >> 1) & 85) != 0)
#define bit(record) (1 << (record))

/* The rest of a record. */
typedef Operation {
  byte seq, uses, unchecked;
  byte predecessors[OPS];
  byte body;     /* Which of the program's operations it is, from 1. */
  byte releases  /* Which variable, from 1. */
}
Operation ops[RECORDS + 1];

typedef Variable {
  byte writer, writer_seq;
  byte readers[OPS], readers_seq[OPS], readers_size;
  bool commuting;
  byte handles = 1, owners = 1;
  byte holder;
  short contenders;
  byte released
}
Variable vars[VARS];

bool order; /* The order lock. */
byte next_seq = 1, records_used, pending;
chan ring = [RECORDS] of { byte };
short queued;

/* What the properties are judged by. The protocol reads none of it. */
byte unfinished[OPS + 1]; /* The uses of each body, from its push to its end. */
bool running[OPS + 1], started[RECORDS + 1];

hidden byte i, j, k; /* Within one step. */

/* Zeroing what is dead, here and elsewhere, spares states. */
inline forget(op) { ops[op].uses = 0; ops[op].body = 0; ops[op].releases = 0 }

/* ---- Pushing ---- */

/* OperationPool::take. The hand may be anywhere, so it gives any vacant record or a new one. Only the
 * holder of the order lock writes to a vacant record, so the load and the store are one step. */
inline take_record(op) {
  atomic {
    op = 1;
    do
    :: word[op] == VACANT -> break
    :: op <= records_used -> op++
    od;
    atomic {
      if :: op > records_used -> records_used = op :: else fi;
      word[op] = RESERVED;
      ops[op].seq = 0; started[op] = false; forget(op)
    }
  }
}

/* Collector::add */
inline collect(op, earlier, earlier_seq) {
  k = 0;
  do :: k < ops[op].unchecked && ops[op].predecessors[k] != earlier -> k++ :: else -> break od;
  if
  :: earlier != 0 && ops[earlier].seq == earlier_seq && k == ops[op].unchecked ->
    ops[op].predecessors[k] = earlier; ops[op].unchecked++
  :: else
  fi
}

inline collect_latest(op, v) {
  if
  :: vars[v].readers_size == 0 -> collect(op, vars[v].writer, vars[v].writer_seq)
  :: else ->
    for (j : 0 .. vars[v].readers_size - 1) { collect(op, vars[v].readers[j], vars[v].readers_seq[j]) }
  fi
}

inline become_writer(op, v) {
  vars[v].writer = op; vars[v].writer_seq = (op == 0 -> 0 : next_seq); vars[v].readers_size = 0;
  for (j : 0 .. OPS - 1) { vars[v].readers[j] = 0; vars[v].readers_seq[j] = 0 }
}

/* The end of DependencyTracker::commit. All before it in the same step is guarded by the order lock. */
inline open(op) {
  ops[op].seq = next_seq; pending++;
  word[op] = next_seq << FLAG_BITS; next_seq++
}

/* DependencyTracker::list_uses_of and commit_in_place_of */
inline commit_upkeep(v) { collect_latest(upkeep, v); become_writer(upkeep, v); open(upkeep) }

/* DependencyTracker::make_room, as if the list were always full. */
inline make_room(v) {
  k = 0;
  for (j : 0 .. vars[v].readers_size - 1) {
    vars[v].readers[k] = vars[v].readers[j]; vars[v].readers_seq[k] = vars[v].readers_seq[j];
    if :: ops[vars[v].readers[j]].seq == vars[v].readers_seq[j] -> k++ :: else fi
  }
  vars[v].readers_size = k
}

/* DependencyTracker::list_predecessors, once no join is needed, and commit. */
inline order_and_commit(op) {
  for (i : 0 .. VARS - 1) {
    if
    :: mode(ops[op].uses, i) == UNUSED
    :: shared(mode(ops[op].uses, i)) ->
      make_room(i);
      collect(op, vars[i].writer, vars[i].writer_seq);
      vars[i].commuting = mode(ops[op].uses, i) == COMMUTE;
      vars[i].readers[vars[i].readers_size] = op; vars[i].readers_seq[vars[i].readers_size] = next_seq;
      vars[i].readers_size++
    :: else ->
#ifdef FAULT_NO_WRITE_AFTER_READ
      collect(op, vars[i].writer, vars[i].writer_seq);
#else
      collect_latest(op, i);
#endif
      become_writer(op, i)
    fi
  }
  unfinished[ops[op].body] = ops[op].uses;
  open(op)
}

/* ---- CommuteLocks: each call is one step, under its lock. Contenders wait singly. ---- */

inline try_lock_all(op, got) {
  got = true;
  for (k : 0 .. VARS - 1) {
    if
    :: got && mode(ops[op].uses, k) == COMMUTE && vars[k].holder != 0 ->
      vars[k].contenders = vars[k].contenders | bit(op); got = false
    :: else
    fi
  }
  for (k : 0 .. VARS - 1) {
#ifndef FAULT_LOCK_NOT_HELD
    if :: got && mode(ops[op].uses, k) == COMMUTE -> vars[k].holder = op :: else fi;
#endif
    skip
  }
}

inline unlock_all(op) {
  for (i : 0 .. VARS - 1) { if :: vars[i].holder == op -> vars[i].holder = 0 :: else fi }
  for (i : 0 .. VARS - 1) {
    assert(alive_in_use && (mode(ops[op].uses, i) == UNUSED || vars[i].released == 0));
    for (j : 1 .. RECORDS) {
      if
      :: mode(ops[op].uses, i) != UNUSED && vars[i].holder == 0 && (vars[i].contenders & bit(j)) ->
        vars[i].contenders = vars[i].contenders & ~bit(j);
        try_lock_all(j, ready);
        if :: ready -> woken = woken | bit(j); ready = false :: else fi
      :: else
      fi
    }
  }
}

/* ---- Linking and running ---- */

/* DependencyTracker::link */
inline link(op) {
  ready = true;
  do
  :: atomic {
      ready && ops[op].unchecked != 0;
      ops[op].unchecked--; earlier = ops[op].predecessors[ops[op].unchecked];
      ops[op].predecessors[ops[op].unchecked] = 0
    }
    wait_unless_ended(op, earlier, ready);
    earlier = 0
  :: atomic {
      !ready || ops[op].unchecked == 0;
      if :: ready && commutes(ops[op].uses) -> try_lock_all(op, ready) :: else fi; skip
    }
    break
  od
}

/* DeviceQueue::append */
inline append(op) {
  if
  :: atomic { ring ! op; op = 0 }
#ifdef LINKS
  :: link(op);
    atomic { if :: ready -> queued = queued | bit(op) :: else fi; ready = false; op = 0 }
#endif
  fi
}

/* DependencyTracker::link_all, which turns the list round first. */
inline link_all(list) {
  atomic {
    do
    :: list != 0 -> k = next[list]; next[list] = other; other = list; list = k
    :: else -> list = other; other = 0; break
    od
  }
  do
  :: atomic { list != 0; other = list; list = next[other]; next[other] = 0 }
    link(other);
    atomic { if :: ready -> woken = woken | bit(other) :: else fi; ready = false; other = 0 }
  :: list == 0 -> break
  od
}

inline release_owner(v) {
  atomic {
    assert(released_once && vars[v].released == 0);
    vars[v].owners--;
    if
    :: vars[v].owners == 0 ->
      for (j : 1 .. OPS) { assert(alive_in_use && mode(unfinished[j], v) == UNUSED) }
      vars[v].released++
    :: else
    fi
  }
}

/* History::predecessors, for a write. */
#define latest_size(v) (vars[v].readers_size == 0 -> 1 : vars[v].readers_size)
#define latest(v, n) (vars[v].readers_size == 0 -> vars[v].writer : vars[v].readers[n])
#define latest_seq(v, n) (vars[v].readers_size == 0 -> vars[v].writer_seq : vars[v].readers_seq[n])
#define back(v) (latest_size(v) - 1 - at)

/* Var::drop and Runtime::retire */
inline drop(v) {
  if
  :: atomic { vars[v].handles > 1; vars[v].handles-- }
  :: atomic { vars[v].handles == 1; vars[v].handles = 0 }
    atomic { !order; order = true }
    /* DependencyTracker::must_wait. What has ended stays so, so `at` stops at one that was pending
     * when it was loaded. */
    do
    :: atomic { at < latest_size(v) && number(latest(v, back(v))) != latest_seq(v, back(v)); at++ }
    :: else -> break
    od;
    if
#ifdef FAULT_RELEASE_AT_ONCE
    :: true
#else
    :: at == latest_size(v)
    :: else ->
      vars[v].owners++;
      take_record(upkeep);
      d_step { ops[upkeep].releases = v + 1; commit_upkeep(v) }
      append(upkeep)
#endif
    fi;
    atomic { order = false; at = 0; upkeep = 0; become_writer(0, v) }
#ifndef FAULT_DROPPER_STAYS_OWNER
    release_owner(v)
#endif
  fi
}

#define conflict(a, b) (a != UNUSED && b != UNUSED && (a != b || a == WRITE))
#define use(which) mode(unfinished[which], i)

inline start_body(id) {
  for (i : 0 .. VARS - 1) {
    for (j : 1 .. OPS) {
      assert(order_kept && !(j < id && conflict(use(j), use(id))));
      assert(one_at_a_time && !(running[j] && use(j) == COMMUTE && use(id) == COMMUTE))
    }
  }
  running[id] = true
}

/* DependencyTracker::release_successors and the end of Worker::run. Leaves in `op` the successor
 * that bypasses the queues. */
inline release_successors(op) {
#ifndef FAULT_UNLOCKED_LATE
  d_step {
    if :: commutes(ops[op].uses) -> unlock_all(op) :: else fi;
    forget(op)
  }
#endif
  close(op);
#ifdef FAULT_UNLOCKED_LATE
  if :: d_step { commutes(ops[op].uses); unlock_all(op); skip } :: else fi;
#endif
  op = 0;
  link_all(closed_waiters);
  atomic {
    if
    :: woken != 0 ->
      do :: woken & bit(op) -> break :: woken >= bit(op + 1) -> op++ od;
#ifndef FAULT_BYPASSED_AND_QUEUED
      woken = woken & ~bit(op)
#endif
    :: skip
    fi;
    queued = queued | woken;
    woken = 0; pending--
  }
}

#define LOCALS RECORD_LOCALS; byte op, upkeep, earlier, at; bool ready

active [WORKERS] proctype worker() {
  LOCALS; byte other; short woken;
  do
  :: atomic { /* Worker::take_from */
      op == 0 && queued != 0; op = 1;
      do
      :: queued & bit(op) -> queued = queued & ~bit(op); break
      :: queued >= bit(op + 1) -> op++
      od
    }
  :: atomic { op == 0 && nempty(ring); ring ? op } /* Worker::take_from_batch */
    link(op);
    atomic { op = (ready -> op : 0); ready = false }
  :: atomic { op != 0; assert(runs_once && !started[op]); started[op] = true } /* Dispatcher::run */
    if
    :: d_step { ops[op].body != 0; start_body(ops[op].body) }
      atomic { running[ops[op].body] = false; unfinished[ops[op].body] = 0 }
#ifdef CAPTURES
      if :: ops[op].body == 1 -> drop(0) :: else fi /* destroy_belongings */
#endif
    :: ops[op].releases != 0 -> release_owner(ops[op].releases - 1)
    :: else /* A join. */
    fi;
    release_successors(op)
  od
}

inline choose_uses() {
  for (v : 0 .. VARS - 1) {
    if
    :: v != VARS - 1 || chosen != 0 /* Not used, unless nothing would be. */
    :: chosen = chosen | READ << (2 * v)
    :: chosen = chosen | WRITE << (2 * v)
#ifdef COMMUTES
    :: chosen = chosen | COMMUTE << (2 * v)
#endif
    fi
  }
}

active proctype pusher() {
  LOCALS; byte id, v, chosen;
#ifdef CAPTURES
  vars[0].handles++;
#endif
  for (id : 1 .. OPS) { /* Runtime::push. No other thread takes the lock while it has its handles. */
    take_record(op);
    atomic {
      choose_uses();
      ops[op].uses = chosen; ops[op].body = id; chosen = 0
    }
#if defined(COMMUTES) && !defined(FAULT_NO_JOIN)
    for (v : 0 .. VARS - 1) {
      if
      :: shared(mode(ops[op].uses, v)) && vars[v].readers_size != 0 &&
         vars[v].commuting != (mode(ops[op].uses, v) == COMMUTE) -> /* Runtime::order */
        take_record(upkeep);
        d_step { commit_upkeep(v) }
        link(upkeep); /* A join has a priority. */
        atomic { if :: ready -> queued = queued | bit(upkeep) :: else fi; ready = false; upkeep = 0 }
      :: else
      fi
    }
#endif
    atomic { skip; d_step { order_and_commit(op) } } /* A loop cannot exit into a d_step. */
    append(op)
  }
  for (v : 0 .. DROPPED - 1) { drop(v) }

  timeout;
  atomic {
    assert(none_lost && pending == 0);
    for (i : 0 .. VARS - 1) { assert(released_once && vars[i].released == (i < DROPPED)) }
    skip
  }
}
