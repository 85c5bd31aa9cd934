/* The rule for waking workers: sched/worker_pool.cpp, and its callers in sched/worker.cpp.
 *
 * The program pushes any number of tasks, with at most QUEUED waiting, and may stop at any time. A
 * body may last for ever. The pool has LIMIT slots, and oneTBB one worker fewer.
 *
 *   -DRESERVES  the slots fill the machine, so a core is kept for the program
 *   -DLATE      oneTBB may never send a worker
 *   -DHELPS     the program may run a task itself
 *   -DSLEEPS    the program may sleep in a wait
 */

#ifndef LIMIT
#define LIMIT 2
#endif
#ifndef QUEUED
#define QUEUED 2
#endif

hidden byte no_lost_wake_up = 1; /* When all threads rest, no task waits beside a free slot. */
hidden byte no_long_delay = 1;   /* Nor does one through three looks of the fallback thread. */
hidden byte within_slots = 1;    /* No more than LIMIT bodies run at once. */

/* WorkerPool. Only `wanted` is read without its lock, so each holding is one step. */
byte running, searching, invited, plain, plain_invited, callers, tickets_out;
bool sleepers, program_idle, program_busy, tbb_late, falling_back, wanted = true;

byte queued;                 /* Work::has_work. relacy/lock_free.cpp checks that it misses none. */
byte tickets;                /* That oneTBB has not run yet. */
bool fallback_called;
byte bodies, looks;          /* For the properties. Only a body that never ends is counted. */
bool fallback_asleep;
hidden byte count;           /* Within one step. */

#define workers (running + searching)
#define free_slots (LIMIT - running - callers)
#ifdef RESERVES
#define reserved (!sleepers && !program_idle)
#define workers_allowed (LIMIT - (callers != 0 || reserved))
#else
#define reserved false
#define workers_allowed LIMIT
#endif
#define stranded (queued != 0 && bodies < LIMIT)

inline publish() {
#ifdef FAULT_RESERVE_WITHOUT_FALLBACK
  wanted = searching == 0 && free_slots > 0 && workers < workers_allowed
#else
  wanted = searching == 0 && free_slots > 0 && (workers < workers_allowed || !falling_back)
#endif
}

inline call_fallback() { fallback_called = fallback_called || !falling_back; falling_back = true }

/* WorkerPool::wake, with reserve_ticket. */
inline wake(most) {
  d_step {
    if
    :: searching == 0 && free_slots > 0 ->
      count = 0;
      do
      :: count < most && count < free_slots && workers < workers_allowed ->
        count++; searching++; invited++;
        if
        :: plain == 0 || tbb_late || tickets_out == LIMIT - 1 ->
          plain++; plain_invited++
        :: else -> tickets_out++; tickets++; call_fallback()
        fi
      :: else -> break
      od;
      if :: count == 0 -> call_fallback() :: else fi
    :: else
    fi;
    publish()
  }
}

inline look_again(most) {
  if :: wanted -> atomic { if :: queued != 0 -> wake(most) :: else fi } :: else fi
}

/* Worker::work. It may stop after any task. */
inline work() {
  do
  :: atomic { queued != 0; queued--; looks = 0 }
#ifndef FAULT_NO_RELAY
    if :: !has_run -> look_again(2) :: else fi; /* Worker::run */
#endif
    if
    :: atomic { assert(within_slots && bodies < LIMIT); has_run = true }
    :: atomic { assert(within_slots && bodies < LIMIT); has_run = false; bodies++; false }
    fi
  :: atomic { queued == 0 || has_run; has_run = false; break }
  od
}

inline uncount() { if :: is_plain -> plain-- :: else -> tickets_out-- fi; is_plain = false }

/* WorkerPool::arrive and Worker::serve. */
active [LIMIT] proctype worker() {
  bool is_plain, has_run;
idle:
  do
  :: atomic {
      if
      :: plain_invited != 0 -> plain_invited--; is_plain = true
      :: tickets != 0 -> tickets--; tbb_late = false
#ifdef LATE
      :: tickets != 0 -> tickets--; goto idle
#endif
      fi;
      if :: invited == 0 -> uncount(); goto idle :: else -> invited-- fi
    }
    do /* Worker::search */
    :: atomic { /* acquire_slot */
#ifndef FAULT_SLOTS_UNCOUNTED
        queued != 0 && free_slots > 0;
#else
        queued != 0;
#endif
        searching--; running++; publish()
      }
      work();
      atomic { running--; searching++; publish() } /* release_slot */
      look_again(1);
      if :: !is_plain -> break :: skip fi /* A oneTBB worker is handed back now and then. */
    :: queued == 0 || free_slots <= 0 || workers > workers_allowed -> break
    od;
    atomic { /* leave */
      searching--;
      if :: is_plain || running == 0 -> program_idle = false :: else fi;
      uncount(); publish()
    }
#ifndef FAULT_NO_LAST_LOOK
    look_again(1)
#endif
  od
}

/* WorkerPool::fall_back. Its sleep may end at any time, or only when all others rest. */
active proctype fallback() {
  bool again, backlogged;
  do
  :: atomic { again || fallback_called; fallback_called = fallback_called && again; again = false }
    if
    :: skip
    :: fallback_asleep = true;
      atomic {
        timeout; fallback_asleep = false;
        looks = (stranded -> looks + 1 : 0); assert(no_long_delay && looks <= 3)
      }
    fi;
#ifndef FAULT_LATE_NOT_REPLACED
    atomic { /* replace_late_workers */
      if
      :: invited > plain_invited ->
        tbb_late = true; plain = plain + invited - plain_invited; plain_invited = invited
      :: else
      fi
    }
#endif
    backlogged = queued != 0;
    atomic {
#ifndef FAULT_CORE_KEPT_FOR_EVER
      if :: backlogged && !program_busy && callers + searching == 0 -> program_idle = true :: else fi;
#endif
      again = invited > plain_invited || (reserved && (program_busy || (backlogged && free_slots > 0)));
      falling_back = again; program_busy = false; backlogged = false; publish()
    }
    look_again(1)
  od
}

active proctype program() {
  bool has_run;
  do
  :: atomic { queued < QUEUED; queued++; looks = 0 }
    if :: wanted -> wake(1) :: else fi /* notify */
#ifdef RESERVES
  :: atomic { program_busy = true; program_idle = false; looks = 0; publish() } /* note_program_busy */
#endif
#ifdef HELPS
  :: atomic { /* acquire_slot */
      program_idle = false; looks = 0;
      if :: free_slots > 0 -> callers++ :: else fi;
      publish()
    }
    if
    :: callers != 0 ->
      work();
      atomic { callers--; publish() } /* release_slot */
#ifndef FAULT_CALLER_LEAVES_QUIETLY
      look_again(1)
#endif
    :: else
    fi
#endif
#ifdef SLEEPS
  :: atomic { sleepers = !sleepers; program_idle = false; looks = 0; publish() } /* count_sleepers */
    look_again(1)
#endif
  :: break
  od
}

active proctype judge() {
  atomic { timeout && !fallback_asleep; assert(no_lost_wake_up && !stranded) }
}
