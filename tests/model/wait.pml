/* How a wait sleeps and is woken: Wait::finish, Operation::watch, Core::finish and Signal.
 *
 * Operations 1 and 2 use one record in turn, and share a signal. WAITERS threads each wait for one
 * of them, while a worker parks a dependant on the record.
 */

#ifndef WAITERS
#define WAITERS 2
#endif
#define RECORDS 2
#define SHARED 1
#define DEPENDANT 2

#include "record.pml"

hidden byte not_early = 1;       /* A wait returns only once its operation has ended. */
hidden byte no_lost_wake_up = 1; /* It does return, without the help of a timeout. */
hidden byte none_lost = 1;       /* A watch does not make the record forget what is parked. */

byte count, sleepers; /* The futex word, and a bit for each thread that the kernel holds. */
byte pushed, ended, returned;
bool dependant_ready;

/* Signal::sleep. The kernel compares and sleeps in one step, and may return for no reason. */
inline sleep(ticket) {
  if
  :: atomic { !spurious; spurious = true }
  :: count != ticket
  :: atomic { count == ticket; sleepers = sleepers | 1 << _pid }
    if
    :: (sleepers & 1 << _pid) == 0
    :: timeout -> assert(no_lost_wake_up && false)
    fi
  fi
}

/* Signal::notify */
inline notify() {
#ifndef FAULT_NOTIFY_WITHOUT_COUNT
  count++;
#endif
  sleepers = 0
}

active [WAITERS] proctype waiter() {
  RECORD_LOCALS; byte seq, my_ticket; bool is_watching, spurious;
  atomic { pushed != 0; seq = pushed } /* Wait::add, under the order lock. */
  do
#ifdef FAULT_WAKE_TRUSTED
  :: spurious -> break
#endif
  :: number(SHARED) != seq -> break /* Wait::done */
  :: else ->
#ifdef FAULT_TICKET_AFTER_WATCH
    watch(SHARED, seq, is_watching); my_ticket = count;
#else
    my_ticket = count; watch(SHARED, seq, is_watching);
#endif
    if :: is_watching -> sleep(my_ticket) :: else fi
  od;
  atomic { assert(not_early && ended >= seq); returned++ }
}

/* Each pushes one operation and ends it. The second may overtake the first's signal. */
active [2] proctype finisher() {
  RECORD_LOCALS;
  atomic { state[SHARED] == VACANT && pushed == _pid - WAITERS; state[SHARED] = RESERVED }
  atomic { pushed++; state[SHARED] = pushed << FLAG_BITS }
  ended++;
  close(SHARED);
  if
  :: (closed_state & HAS_PARKED) && closed_parked == DEPENDANT -> dependant_ready = true
  :: else
  fi;
  if :: closed_state & WATCHED -> notify() :: else fi
}

active proctype parker() {
  RECORD_LOCALS; bool is_ready = true;
  atomic { pushed == 2; state[DEPENDANT] = 3 << FLAG_BITS }
  park_unless_ended(DEPENDANT, SHARED, is_ready);
  if :: is_ready -> dependant_ready = true :: else fi;
  timeout && returned == WAITERS;
  assert(none_lost && dependant_ready)
}
