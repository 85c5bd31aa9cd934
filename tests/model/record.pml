/* The state word of an operation's record (engine/src/operation.h), for order.pml and wait.pml.
 *
 * A statement or an atomic block is one step. Records are numbered from 1, and 0 is null.
 * A process that uses these declares RECORD_LOCALS.
 */

#define LOCKED 1
#define HAS_PARKED 2
#define WATCHED 4
#define FLAG_BITS 3
#define VACANT 248
#define RESERVED 240

#define number(record) (state[record] >> FLAG_BITS)

byte state[RECORDS + 1] = VACANT;
byte parked[RECORDS + 1], parked_urgent[RECORDS + 1], next[RECORDS + 1];
bool urgent[RECORDS + 1]; /* priority > 0 */

#define RECORD_LOCALS byte seen, closed_state, closed_parked, closed_urgent

/* Operation::lock_below. A round of its loop that fails changes nothing, so it is one step. */
inline lock_below(record, limit) {
  atomic {
    state[record] >= limit || (state[record] & LOCKED) == 0;
    seen = state[record];
#ifndef FAULT_NO_LOCK
    if :: seen < limit -> state[record] = seen | LOCKED :: else fi
#endif
  }
}

/* One round of the loop in Operation::ready_or_park. Clears `ready` if it parks `op`. */
inline park_unless_ended(op, earlier, ready) {
  if
  :: state[earlier] >= (state[op] & VACANT)
  :: else ->
    lock_below(earlier, (state[op] & VACANT));
    if
#ifndef FAULT_NO_SECOND_LOOK
    :: atomic { seen >= (state[op] & VACANT); seen = 0 }
#endif
    :: else ->
      atomic {
        if
        :: urgent[op] -> next[op] = parked_urgent[earlier]; parked_urgent[earlier] = op
        :: else -> next[op] = parked[earlier]; parked[earlier] = op
        fi
      }
      atomic {
#ifdef FAULT_PARKING_CLEARS_WATCHED
        seen = seen & ~WATCHED;
#endif
        state[earlier] = seen | HAS_PARKED; seen = 0; ready = false
      }
    fi
  fi
}

/* Operation::watch */
inline watch(record, seq, watching) {
  lock_below(record, ((seq + 1) << FLAG_BITS));
  atomic {
    watching = seen < ((seq + 1) << FLAG_BITS);
    if :: watching -> state[record] = seen | WATCHED :: else fi;
    seen = 0
  }
}

/* Operation::close */
inline close(op) {
  if
  :: atomic {
#ifdef FAULT_CLOSE_IGNORES_LOCK
      (state[op] & (HAS_PARKED | WATCHED)) == 0;
#else
      (state[op] & ~VACANT) == 0; /* The compare-and-swap succeeds. */
#endif
      state[op] = VACANT
    }
  :: else ->
    lock_below(op, RESERVED);
    atomic {
      closed_state = seen; seen = 0;
      closed_parked = parked[op]; parked[op] = 0;
      closed_urgent = parked_urgent[op]; parked_urgent[op] = 0
    }
    state[op] = VACANT
  fi
}
