/* The dependency protocol: push.cpp, run.cpp, records.h, turns.h and the release of a variable.
 *
 * One thread pushes every program of OPS operations over VARS variables, drops its handles, and
 * WORKERS threads run them. The ring is a channel here (ring.pml checks it), the heap gives its
 * operations in any order, and workers never sleep (crew.pml checks that).
 *
 *   -DCOMMUTES    operations may commute, which brings in turns and joins
 *   -DPRIORITIES  operations may have a priority, so the pusher examines them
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
  byte after[OPS];
  byte body;     /* Which of the program's operations it is, from 1. */
  byte releases  /* Which variable, from 1. */
}
Operation ops[RECORDS + 1];

typedef Variable {
  byte writer, writer_seq;
  byte since[OPS], since_seq[OPS], since_size;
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
short heap;

/* What the properties are judged by. The protocol reads none of it. */
byte unfinished[OPS + 1]; /* The uses of each body, from its push to its end. */
bool running[OPS + 1], started[RECORDS + 1];

hidden byte i, j, k; /* Within one step. */

/* Zeroing what is dead, here and elsewhere, spares states. */
inline forget(op) { ops[op].uses = 0; ops[op].body = 0; ops[op].releases = 0; urgent[op] = false }

/* ---- push.cpp ---- */

/* Records::take. The hand may be anywhere, so it gives any vacant record or a new one. Only the
 * holder of the order lock writes to a vacant record, so the load and the store are one step. */
inline take_record(op) {
  atomic {
    op = 1;
    do
    :: state[op] == VACANT -> break
    :: op <= records_used -> op++
    od;
    atomic {
      if :: op > records_used -> records_used = op :: else fi;
      state[op] = RESERVED;
      ops[op].seq = 0; started[op] = false; forget(op)
    }
  }
}

/* Follower::follow */
inline follow(op, earlier, earlier_seq) {
  k = 0;
  do :: k < ops[op].unchecked && ops[op].after[k] != earlier -> k++ :: else -> break od;
  if
  :: earlier != 0 && ops[earlier].seq == earlier_seq && k == ops[op].unchecked ->
    ops[op].after[k] = earlier; ops[op].unchecked++
  :: else
  fi
}

inline follow_latest(op, v) {
  if
  :: vars[v].since_size == 0 -> follow(op, vars[v].writer, vars[v].writer_seq)
  :: else ->
    for (j : 0 .. vars[v].since_size - 1) { follow(op, vars[v].since[j], vars[v].since_seq[j]) }
  fi
}

inline become_writer(op, v) {
  vars[v].writer = op; vars[v].writer_seq = (op == 0 -> 0 : next_seq); vars[v].since_size = 0;
  for (j : 0 .. OPS - 1) { vars[v].since[j] = 0; vars[v].since_seq[j] = 0 }
}

/* The end of Core::commit. All before it in the same step is guarded by the order lock. */
inline open(op) {
  ops[op].seq = next_seq; pending++;
  state[op] = next_seq << FLAG_BITS; next_seq++
}

/* push_upkeep, once it has a record. */
inline commit_upkeep(v) { follow_latest(upkeep, v); become_writer(upkeep, v); open(upkeep) }

/* make_room, as if the list were always full. */
inline make_room(v) {
  k = 0;
  for (j : 0 .. vars[v].since_size - 1) {
    vars[v].since[k] = vars[v].since[j]; vars[v].since_seq[k] = vars[v].since_seq[j];
    if :: ops[vars[v].since[j]].seq == vars[v].since_seq[j] -> k++ :: else fi
  }
  vars[v].since_size = k
}

/* The rest of Core::order_after, then Core::commit. */
inline order_and_commit(op) {
  for (i : 0 .. VARS - 1) {
    if
    :: mode(ops[op].uses, i) == UNUSED
    :: shared(mode(ops[op].uses, i)) ->
      make_room(i);
      follow(op, vars[i].writer, vars[i].writer_seq);
      vars[i].commuting = mode(ops[op].uses, i) == COMMUTE;
      vars[i].since[vars[i].since_size] = op; vars[i].since_seq[vars[i].since_size] = next_seq;
      vars[i].since_size++
    :: else ->
#ifdef FAULT_NO_WRITE_AFTER_READ
      follow(op, vars[i].writer, vars[i].writer_seq);
#else
      follow_latest(op, i);
#endif
      become_writer(op, i)
    fi
  }
  unfinished[ops[op].body] = ops[op].uses;
  open(op)
}

/* disown, in handles.cpp */
inline disown(v) {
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

/* Variable::latest */
#define latest_size(v) (vars[v].since_size == 0 -> 1 : vars[v].since_size)
#define latest(v, n) (vars[v].since_size == 0 -> vars[v].writer : vars[v].since[n])
#define latest_seq(v, n) (vars[v].since_size == 0 -> vars[v].writer_seq : vars[v].since_seq[n])

/* Var::drop and Core::retire */
inline drop(v) {
  if
  :: atomic { vars[v].handles > 1; vars[v].handles-- }
  :: atomic { vars[v].handles == 1; vars[v].handles = 0 }
    atomic { !order; order = true }
    /* Records::pending on each of Variable::latest. What has ended stays so, so `at` stops at one
     * that was pending when it was loaded. */
    do
    :: atomic { at < latest_size(v) && number(latest(v, at)) != latest_seq(v, at); at++ }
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
      ring ! upkeep
#endif
    fi;
    atomic { order = false; at = 0; upkeep = 0; become_writer(0, v) }
#ifndef FAULT_DROPPER_STAYS_OWNER
    disown(v)
#endif
  fi
}

/* ---- turns.h: each call is one step, under the turns' lock ---- */

inline take_turn(op, got) {
  got = true;
  for (k : 0 .. VARS - 1) {
    if
    :: got && mode(ops[op].uses, k) == COMMUTE && vars[k].holder != 0 ->
      vars[k].contenders = vars[k].contenders | bit(op); got = false
    :: else
    fi
  }
  for (k : 0 .. VARS - 1) {
#ifndef FAULT_TURN_NOT_HELD
    if :: got && mode(ops[op].uses, k) == COMMUTE -> vars[k].holder = op :: else fi;
#endif
    skip
  }
}

inline give_up_turns(op) {
  for (i : 0 .. VARS - 1) { if :: vars[i].holder == op -> vars[i].holder = 0 :: else fi }
  for (i : 0 .. VARS - 1) {
    assert(alive_in_use && (mode(ops[op].uses, i) == UNUSED || vars[i].released == 0));
    for (j : 1 .. RECORDS) {
      if
      :: mode(ops[op].uses, i) != UNUSED && vars[i].holder == 0 && (vars[i].contenders & bit(j)) ->
        vars[i].contenders = vars[i].contenders & ~bit(j);
        take_turn(j, ready);
        if :: ready -> woken = woken | bit(j); ready = false :: else fi
      :: else
      fi
    }
  }
}

/* ---- run.cpp ---- */

/* becomes_ready, with the loop of Operation::ready_or_park. */
inline becomes_ready(op) {
  ready = true;
  do
  :: atomic {
      ready && ops[op].unchecked != 0;
      ops[op].unchecked--; earlier = ops[op].after[ops[op].unchecked];
      ops[op].after[ops[op].unchecked] = 0
    }
    park_unless_ended(op, earlier, ready);
    earlier = 0
  :: atomic {
      !ready || ops[op].unchecked == 0;
      if :: ready && commutes(ops[op].uses) -> take_turn(op, ready) :: else fi; skip
    }
    break
  od
}

/* Core::examine */
inline examine(op) {
  becomes_ready(op);
  atomic { if :: ready -> heap = heap | bit(op) :: else fi; ready = false; op = 0 }
}

inline examine_all(list) {
  do
  :: atomic { list != 0; other = list; list = next[other]; next[other] = 0 }
    becomes_ready(other);
    atomic { if :: ready -> woken = woken | bit(other) :: else fi; ready = false; other = 0 }
  :: list == 0 -> break
  od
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

/* Core::finish and wake. Leaves in `op` what the caller runs next. */
inline finish(op) {
#ifndef FAULT_TURN_GIVEN_UP_LATE
  d_step {
    if :: commutes(ops[op].uses) -> give_up_turns(op) :: else fi;
    forget(op)
  }
#endif
  close(op);
#ifdef FAULT_TURN_GIVEN_UP_LATE
  if :: d_step { commutes(ops[op].uses); give_up_turns(op); skip } :: else fi;
#endif
  atomic { op = 0; closed_state = 0; both_lists = closed_urgent != 0 && closed_parked != 0 }
  examine_all(closed_urgent);
  if :: both_lists -> atomic { heap = heap | woken; woken = 0; both_lists = false } :: else fi;
  examine_all(closed_parked);
  atomic {
    if
    :: woken != 0 && (woken & (woken - 1)) == 0 ->
      do :: woken != bit(op) -> op++ :: else -> break od
#ifdef FAULT_KEPT_AND_QUEUED
      heap = heap | woken
#endif
    :: heap = heap | woken
    fi;
    woken = 0; pending--
  }
}

#define LOCALS RECORD_LOCALS; byte op, upkeep, earlier, at; bool ready

active [WORKERS] proctype worker() {
  LOCALS; byte other; short woken; bool both_lists;
  do
  :: atomic { /* take_from */
      op == 0 && heap != 0; op = 1;
      do
      :: heap & bit(op) -> heap = heap & ~bit(op); break
      :: heap >= bit(op + 1) -> op++
      od
    }
  :: atomic { op == 0 && nempty(ring); ring ? op }
    becomes_ready(op);
    atomic { op = (ready -> op : 0); ready = false }
  :: atomic { op != 0; assert(runs_once && !started[op]); started[op] = true } /* Core::run */
    if
    :: d_step { ops[op].body != 0; start_body(ops[op].body) }
      atomic { running[ops[op].body] = false; unfinished[ops[op].body] = 0 }
#ifdef CAPTURES
      if :: ops[op].body == 1 -> drop(0) :: else fi /* destroy_belongings */
#endif
    :: ops[op].releases != 0 -> disown(ops[op].releases - 1)
    :: else /* A join. */
    fi;
    finish(op)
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
  for (id : 1 .. OPS) { /* Core::push. No other thread takes the lock while it has its handles. */
    take_record(op);
    atomic {
      choose_uses();
      ops[op].uses = chosen; ops[op].body = id; chosen = 0;
#ifdef PRIORITIES
      if :: urgent[op] = true :: skip fi
#endif
    }
#if defined(COMMUTES) && !defined(FAULT_NO_JOIN)
    for (v : 0 .. VARS - 1) {
      if
      :: shared(mode(ops[op].uses, v)) && vars[v].since_size != 0 &&
         vars[v].commuting != (mode(ops[op].uses, v) == COMMUTE) -> /* join */
        take_record(upkeep);
        d_step { urgent[upkeep] = true; commit_upkeep(v) }
        examine(upkeep)
      :: else
      fi
    }
#endif
    atomic { skip; d_step { order_and_commit(op) } } /* A loop cannot exit into a d_step. */
    if
    :: urgent[op] -> examine(op)
    :: atomic { !urgent[op]; ring ! op; op = 0 }
    fi
  }
  for (v : 0 .. DROPPED - 1) { drop(v) }

  timeout;
  atomic {
    assert(none_lost && pending == 0);
    for (i : 0 .. VARS - 1) { assert(released_once && vars[i].released == (i < DROPPED)) }
    skip
  }
}
