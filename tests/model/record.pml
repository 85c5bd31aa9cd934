/* The `Status` of an operation's record (deps/status.h), for order.pml and wait.pml.
 *
 * A statement or an atomic block is one step. Records are numbered from 1, and 0 is null.
 * A process that uses these declares RECORD_LOCALS.
 */

#define LOCKED 1
#define HAS_WAITERS 2
#define WATCHED 4
#define FLAG_BITS 3
#define VACANT 248
#define RESERVED 240

#define number(record) (word[record] >> FLAG_BITS)

byte word[RECORDS + 1] = VACANT;
byte waiters[RECORDS + 1], next[RECORDS + 1];

#define RECORD_LOCALS byte seen, closed_waiters; bool closed_watched

/* Status::lock_below. A round of its loop that fails changes nothing, so it is one step. */
inline lock_below(record, limit) {
  atomic {
    word[record] >= limit || (word[record] & LOCKED) == 0;
    seen = word[record];
#ifndef FAULT_NO_LOCK
    if :: seen < limit -> word[record] = seen | LOCKED :: else fi
#endif
  }
}

/* One round of the loop in DependencyTracker::link, with Status::add_waiter. Clears `ready` if `op`
 * now waits. */
inline wait_unless_ended(op, earlier, ready) {
  if
  :: number(earlier) >= number(op)
  :: else ->
    lock_below(earlier, (word[op] & VACANT));
    if
#ifndef FAULT_NO_SECOND_LOOK
    :: atomic { seen >= (word[op] & VACANT); seen = 0 }
#endif
    :: else ->
      atomic { next[op] = waiters[earlier]; waiters[earlier] = op }
      atomic {
#ifdef FAULT_WAITER_CLEARS_WATCHED
        seen = seen & ~WATCHED;
#endif
        word[earlier] = seen | HAS_WAITERS; seen = 0; ready = false
      }
    fi
  fi
}

/* Status::watch */
inline watch(record, seq, watching) {
  lock_below(record, ((seq + 1) << FLAG_BITS));
  atomic {
    watching = seen < ((seq + 1) << FLAG_BITS);
    if :: watching -> word[record] = seen | WATCHED :: else fi;
    seen = 0
  }
}

/* Status::close */
inline close(op) {
  if
  :: atomic {
#ifdef FAULT_CLOSE_IGNORES_LOCK
      (word[op] & (HAS_WAITERS | WATCHED)) == 0;
#else
      (word[op] & ~VACANT) == 0; /* The compare-and-swap succeeds. */
#endif
      word[op] = VACANT
    }
  :: else ->
    lock_below(op, RESERVED);
    atomic {
      closed_watched = (seen & WATCHED) != 0; seen = 0;
      closed_waiters = waiters[op]; waiters[op] = 0
    }
    word[op] = VACANT
  fi
}
