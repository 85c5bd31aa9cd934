/* How a wait sleeps and is woken: Wait::sleep, Dispatcher::await and release_successors, and
 * EventCount.
 *
 * Operations 1 and 2 use one record in turn, and share an event count. WAITERS threads each wait for
 * one of them, while a worker links a successor to the record.
 */

#ifndef WAITERS
#define WAITERS 2
#endif
#define RECORDS 2
#define SHARED 1
#define SUCCESSOR 2

#include "record.pml"

hidden byte not_early = 1;       /* A wait returns only once its operation has ended. */
hidden byte no_lost_wake_up = 1; /* It does return, without the help of a timeout. */
hidden byte none_lost = 1;       /* A watch does not make the record forget its waiters. */

byte count, sleepers; /* The futex word, and a bit for each thread that the kernel holds. */
byte pushed, ended, returned;
bool successor_ready;

/* EventCount::wait. The kernel compares and sleeps in one step, and may return for no reason. */
inline sleep(key) {
  if
  :: atomic { !spurious; spurious = true }
  :: count != key
  :: atomic { count == key; sleepers = sleepers | 1 << _pid }
    if
    :: (sleepers & 1 << _pid) == 0
    :: timeout -> assert(no_lost_wake_up && false)
    fi
  fi
}

/* EventCount::notify */
inline notify() {
#ifndef FAULT_NOTIFY_WITHOUT_COUNT
  count++;
#endif
  sleepers = 0
}

active [WAITERS] proctype waiter() {
  RECORD_LOCALS; byte seq, my_key; bool is_watching, spurious;
  atomic { pushed != 0; seq = pushed } /* Wait::begin, under the order lock. */
  do
#ifdef FAULT_WAKE_TRUSTED
  :: spurious -> break
#endif
  :: number(SHARED) != seq -> break /* Wait::done */
  :: else -> /* Dispatcher::await */
#ifdef FAULT_KEY_AFTER_WATCH
    watch(SHARED, seq, is_watching); my_key = count;
#else
    my_key = count; watch(SHARED, seq, is_watching);
#endif
    if :: is_watching -> sleep(my_key) :: else fi
  od;
  atomic { assert(not_early && ended >= seq); returned++ }
}

/* Each pushes one operation and ends it. The second may overtake the first's notify. */
active [2] proctype finisher() {
  RECORD_LOCALS;
  atomic { word[SHARED] == VACANT && pushed == _pid - WAITERS; word[SHARED] = RESERVED }
  atomic { pushed++; word[SHARED] = pushed << FLAG_BITS }
  ended++;
  close(SHARED);
  if
  :: closed_waiters == SUCCESSOR -> successor_ready = true
  :: else
  fi;
  if :: closed_watched -> notify() :: else fi
}

active proctype linker() {
  RECORD_LOCALS; bool is_ready = true;
  atomic { pushed == 2; word[SUCCESSOR] = 3 << FLAG_BITS }
  wait_unless_ended(SUCCESSOR, SHARED, is_ready);
  if :: is_ready -> successor_ready = true :: else fi;
  timeout && returned == WAITERS;
  assert(none_lost && successor_ready)
}
