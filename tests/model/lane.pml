/* The copy and blocking lanes: side_lane.cpp, over the threads of plain_threads.cpp.
 *
 * A thread adds OPS ready operations to a lane of LIMIT threads. A body may wait, and a body or a
 * wait may be short or last until nothing else can move.
 */

#ifndef OPS
#define OPS 3
#endif
#ifndef LIMIT
#define LIMIT 2
#endif
#define THREADS (2 * OPS) /* The most that can be started; `start_threads` checks it. */

hidden byte no_lost_wake_up = 1; /* When no thread can move, none is queued or the lane is full. */
hidden byte within_limit = 1;    /* No body starts while LIMIT others are running. */

/* SideLane. Nothing reads these without its lock, so each holding is one step. */
byte ready, serving;
bool calling;

/* PlainThreads, likewise. `waiting` has a bit for each thread inside the condition variable. */
byte calls, idle, started, waiting;

byte running; /* For the properties: bodies, but not those that wait. */

#define judge() assert(no_lost_wake_up && (ready == 0 || running >= LIMIT))

/* SideLane::staff, up to the unlock. */
inline staff() {
  if
  :: ready != 0 && serving < LIMIT && !calling -> calling = true; serving++; must_call = true
  :: else
  fi
}

inline start_threads() {
  do :: idle < calls -> idle++; started++; assert(started <= THREADS) :: else -> break od
}

/* The rest of it: PlainThreads::call. */
inline call() {
  if
  :: must_call ->
    atomic { must_call = false; calls++; start_threads() }
    atomic { /* notify_one wakes any one. */
      if
#ifdef FAULT_NO_NOTIFY
      :: true
#else
      :: waiting == 0
      :: else ->
        do
        :: waiting & 1 << other -> waiting = waiting & ~(1 << other); other = 0; break
        :: waiting >= 2 << other -> other++
        od
#endif
      fi
    }
  :: else
  fi
}

/* The choice comes first, since `timeout` never holds while a thread has another way on. */
inline last_any_time() { if :: skip :: skip -> atomic { timeout; judge() } fi }

inline body() {
  if
  :: last_any_time()
  :: atomic { /* Crew::Rest makes it absent: lend, then reclaim. */
      running--;
#ifndef FAULT_WAITER_KEEPS_PLACE
      serving--;
#endif
      staff()
    }
    call();
    last_any_time();
    atomic {
      running++;
#ifndef FAULT_WAITER_KEEPS_PLACE
      serving++;
#endif
      staff()
    }
    call()
  fi
}

/* The test of the loop in SideLane::serve, and what follows it under the lock. */
inline take_or_leave() {
  if
#ifdef FAULT_LIMIT_IGNORED
  :: ready != 0 ->
#else
  :: ready != 0 && serving <= LIMIT ->
#endif
    assert(within_limit && running < LIMIT);
    ready--; running++; has_op = true;
#ifndef FAULT_NO_RELAY
    staff()
#endif
  :: else -> serving--; has_op = false
  fi
}

/* PlainThreads::serve, whose job is SideLane::serve. */
active [THREADS] proctype thread() {
  bool must_call, has_op; byte other;
  _pid < started;
  do
  :: atomic { calls == 0; waiting = waiting | 1 << _pid }
    (waiting & 1 << _pid) == 0
  :: atomic { calls != 0; calls--; idle-- }
    atomic { calling = false; take_or_leave() }
    do
    :: has_op -> call(); body(); atomic { running--; take_or_leave() }
    :: else -> break
    od;
    idle++
  od
}

active proctype pusher() {
  bool must_call; byte other, id;
  for (id : 1 .. OPS) {
    atomic { ready++; staff() } /* SideLane::add_ready */
    call()
  }
  atomic { timeout; judge() }
}
