/* The copy and blocking lanes: sched/blocking_executor.cpp, over sched/thread_pool.cpp.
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
#define THREADS (2 * OPS) /* The most that can be alive; `call` checks it. */

hidden byte no_lost_wake_up = 1; /* When no thread can move, none is queued or the lane is full. */
hidden byte within_limit = 1;    /* No body starts while LIMIT others are running. */

/* BlockingExecutor. Nothing reads these without its lock, so each holding is one step. */
byte ready, serving;
bool calling;

/* ThreadPool, likewise, with a bit for each thread. `notified` is whether its `wake_up` has been
 * since its last `prepare_wait`. */
byte alive, idle, called, notified;
#define self (1 << _pid)

byte running; /* For the properties: bodies, but not those that wait. */

#define judge() assert(no_lost_wake_up && (ready == 0 || running >= LIMIT))

inline needs_thread() {
  if
  :: ready != 0 && serving < LIMIT && !calling -> calling = true; serving++; must_call = true
  :: else
  fi
}

/* ThreadPool::call. It may choose any idle thread. */
inline call() {
  if
  :: atomic {
      must_call && idle == 0; must_call = false;
      assert(alive != (1 << THREADS) - 1); alive = alive | (alive + 1)
    }
  :: atomic {
      must_call && idle != 0; must_call = false; other = 1;
      do :: idle & other -> break :: idle >= 2 * other -> other = 2 * other od;
      idle = idle & ~other; called = called | other
    }
    atomic {
#ifndef FAULT_NO_NOTIFY
      notified = notified | other;
#endif
      other = 0
    }
  :: !must_call
  fi
}

/* The choice comes first, since `timeout` never holds while a thread has another way on. */
inline last_any_time() { if :: skip :: skip -> atomic { timeout; judge() } fi }

inline body() {
  if
  :: last_any_time()
  :: atomic { /* Executor::Absence: lend_slot, then reclaim_slot. */
      running--;
#ifndef FAULT_WAITER_KEEPS_SLOT
      serving--;
#endif
      needs_thread()
    }
    call();
    last_any_time();
    atomic {
      running++;
#ifndef FAULT_WAITER_KEEPS_SLOT
      serving++;
#endif
      needs_thread()
    }
    call()
  fi
}

/* The test of the loop in BlockingExecutor::serve, and what follows it under the lock. */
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
    needs_thread()
#endif
  :: else -> serving--; has_op = false
  fi
}

/* ThreadPool::serve, whose job is BlockingExecutor::serve. */
active [THREADS] proctype thread() {
  bool must_call, has_op; byte other;
start:
  alive & self;
job:
  atomic { calling = false; take_or_leave() }
  do
  :: has_op -> call(); body(); atomic { running--; take_or_leave() }
  :: else -> break
  od;
  atomic { idle = idle | self; notified = notified & ~self } /* await_call */
  do
  :: if :: skip -> notified & self :: skip /* Its time is up. */ fi;
    atomic {
      notified = notified & ~self;
      if
      :: called & self -> called = called & ~self; goto job
#ifdef FAULT_ENDS_THOUGH_CALLED
      :: alive != self ->
#else
      :: !(called & self) && alive != self ->
#endif
        idle = idle & ~self; called = called & ~self; alive = alive & ~self; goto start
      :: !(called & self)
      fi
    }
  od
}

active proctype pusher() {
  bool must_call; byte other, id;
  for (id : 1 .. OPS) {
    ready++; /* append */
    atomic { needs_thread() } /* flush */
    call()
  }
  atomic { timeout; judge() }
}
