/* Who is woken for compute work, and who sleeps: crew.h, crew.cpp, worker.cpp and Wait::help.
 *
 * The program's thread pushes, helps and waits for ever, with at most PENDING operations pending,
 * on an engine of SEATS threads. Operations are only counted. Time is left out: a spin may end at
 * once, a tick may come at any step, and a body, a tick or the program may take until no other
 * thread can move. That is when `judge` looks for a lost wake-up.
 *
 *   -DKEEPS_SEAT  the seats fill the machine, so one is kept for the program
 *   -DWAITS       the program waits
 *   -DHELPS       it pushes past the window, and so runs bodies
 *   -DPARKS       operations park, or have a priority
 *   -DDAWDLES     a lone push wakes nobody after two workers came for nothing
 *   -DLENDS       a body gives up its seat for a while, as in a fork; needs THREADS > SEATS
 *   -DBUSY_HOST   oneTBB may never start an invited worker, and takes its workers back
 */

#ifndef SEATS
#define SEATS 1
#endif
#ifndef THREADS
#define THREADS SEATS /* That can be workers, counting those that are still leaving. */
#endif
#ifndef PENDING
#define PENDING 2
#endif
#ifdef KEEPS_SEAT
#define keeps_seat true
#else
#define keeps_seat false
#endif

hidden byte no_lost_wake_up = 1; /* Work is left beside an unused seat only if it is `excused`. */
hidden byte no_long_delay = 1;   /* Then it starts within four ticks of the program's last act. */
hidden byte within_seats = 1;    /* No more bodies run than there are seats, unless `crowded_in`. */

/* The queues: tail - head, the size of the heap, and those parked. */
byte fresh, ready, parked, pending;
bool order; /* The order lock. */

/* Crew. Only `wanted` and `dawdling` are read without its lock, and `publish` stores them last, so
 * each holding of the lock is one step. */
bool wanted = true, dawdling;
byte workers, searching, invited, callers, lent, resting, futile;
bool reserved = keeps_seat, dormant = true, pusher_helped, overdue;
bool invited_at_last_tick; /* arrivals_ == late_arrival */

byte unanswered; /* Invitations whose oneTBB task will not start. */
byte arrived;    /* A bit for each thread in Crew::arrive. */
bool monitor_called;

/* For the properties. */
byte running, quiet_ticks;
bool dawdled;
bool crowded_in; /* By an overdue pusher, or a body that has come back to its seat. */

#define max(a, b) (a > b -> a : b)
#define seats_for_workers (SEATS + lent - max(callers, reserved))
#ifdef FAULT_SEATS_UNCOUNTED
#define full (callers >= SEATS + lent)
#else
#define full (workers + callers >= SEATS + lent)
#endif
#define overfull (workers + callers > SEATS + lent)
#define stranded (fresh + ready != 0 && running < SEATS)

/* Work may wait for a tick if a push chose to let it, if the only unused seat is kept for a program
 * that is awake, or if oneTBB has not sent a worker. The monitor must then be ticking. */
#define excused (dawdled || (reserved && !resting && running == SEATS - 1) || unanswered != 0)
#define judge() assert(no_lost_wake_up && (!stranded || (excused && !dormant)))

/* The choice comes first, since `timeout` never holds while a thread has another way on. */
inline last_any_time() { if :: skip :: skip -> atomic { timeout; judge() } fi }

inline publish() {
  dawdling = futile >= 2 && !dormant;
  wanted = dormant || (searching == 0 && workers < seats_for_workers)
}

/* Crew::call_arena or PlainThreads::call (see lane.pml) follows the unlock. The thread may take any
 * time to come, so the call joins the step that invites it. */
inline invite() {
  invited++;
#ifdef BUSY_HOST
  if :: unanswered++ :: skip fi
#endif
}

/* Crew::recruit, under the lock. */
inline invite_up_to(limit) {
  atomic {
    monitor_called = monitor_called || dormant; dormant = false;
    do
    :: count < limit && searching == count && workers < seats_for_workers ->
      count++; workers++; searching++; invite()
    :: else -> break
    od;
    count = 0; publish()
  }
}

/* Crew::recruit. Queue::has_work is two loads. */
inline recruit(most) {
  if
  :: ready != 0 -> invite_up_to(most)
  :: ready == 0 -> if :: fresh != 0 -> invite_up_to(most) :: fresh == 0 fi
  fi
}

inline notify() { if :: wanted -> recruit(1) :: !wanted fi }

/* Crew::unlock_and_notify, after the unlock. */
inline notify_after_unlock(how_many) {
  if
  :: wanted ->
#ifndef FAULT_NO_PASS
    !order; /* SpinLock::pass */
#endif
    recruit(how_many)
  :: !wanted
  fi
}

/* Core::hand_over */
inline hand_over() { atomic { has_op; has_op = false; ready++ } notify() }

/* Core::take. An operation parks only on one that is neither parked nor in the ring. */
inline take() {
  atomic {
    if
    :: !has_op && ready != 0 -> ready--; has_op = true
    :: !has_op && fresh != 0 -> fresh--; has_op = true
#ifdef PARKS
    :: !has_op && fresh != 0 && pending > fresh + parked -> fresh--; parked++; quiet_ticks = 0
#endif
    fi
  }
}

inline start_body() {
  has_op; has_op = false; running++; quiet_ticks = 0; dawdled = false;
  assert(within_seats && (running <= SEATS || crowded_in))
}

/* The end of a body, to the end of `wake`, which keeps one that was parked or queues them. */
inline end_body() {
  running--; pending--;
  if :: pending == 0 && workers + callers == 1 -> crowded_in = false :: else fi;
  if
  :: parked == 0 || pending > fresh + parked
  :: parked != 0 -> parked--; has_op = true
  :: parked != 0 -> do :: parked != 0 -> parked--; ready++; found = true :: found -> break od
  fi
}

/* Core::run. A short body is one step. */
inline run_body() {
  if
  :: atomic { start_body(); last_any_time(); end_body() }
#ifdef LENDS
  :: atomic { has_op && lent == 0; start_body(); lent++; running--; publish() } /* Crew::lend */
    notify_after_unlock(1);
    atomic { last_any_time(); lent--; running++; crowded_in = true; publish() } /* Crew::reclaim */
    atomic { last_any_time(); end_body() }
#endif
  fi;
#ifdef PARKS
  if
  :: found -> found = false;
#ifndef FAULT_WOKEN_UNANNOUNCED
    notify()
#endif
  :: else
  fi
#endif
}

/* ---- Workers ---- */

#define ARRIVED 0
#define WORKING 1
#define IN_VAIN 2 /* Standing::arrived, after a look that found nothing. */
#define SEARCHING 3

/* Crew::dismiss, after its test. */
inline dismiss(for_lack_of_work) {
  workers--;
  if :: standing != WORKING -> searching-- :: else fi;
#ifdef DAWDLES
  if :: (standing == ARRIVED || standing == IN_VAIN) && futile < 2 -> futile++ :: else fi;
#endif
  if :: for_lack_of_work && keeps_seat && !resting -> reserved = true :: else fi;
  standing = ARRIVED; publish()
}

/* Crew::arrive and Worker::work. Threads are alike, so the first that is free answers a call.
 * The epoch may change and patience may run out at any time, so it may leave with work queued. */
active [THREADS] proctype worker() {
  byte standing, count; bool has_op, found;
idle:
  atomic {
    invited > unanswered && (arrived & (1 << _pid) - 1) == (1 << _pid) - 1;
    invited--; invited_at_last_tick = false; arrived = arrived | 1 << _pid
  }
  do
  :: take()
  :: atomic { /* Crew::found_work */
      has_op && standing != WORKING;
      standing = WORKING; searching--; futile = 0; publish()
    }
#ifndef FAULT_NO_RELAY
    notify_after_unlock(2);
#endif
    run_body()
  :: has_op && standing == WORKING -> run_body()
  /* Worker::search: Crew::begin_search, a look in vain, and giving up. */
  :: atomic { !has_op && standing == WORKING; standing = SEARCHING; searching++; publish() }
  :: atomic { !has_op && standing == ARRIVED && fresh + ready == 0; standing = IN_VAIN }
  :: atomic { !has_op && standing >= IN_VAIN; dismiss(true) } break
  /* The epoch has changed: Worker::stay. */
  :: standing == WORKING && has_op -> hand_over()
  :: atomic { !has_op && workers > seats_for_workers; dismiss(false) } break
#ifdef BUSY_HOST
  :: atomic { /* Crew::replace */
      !has_op && standing != ARRIVED; invite();
      if :: standing == WORKING -> searching++ :: else fi;
      standing = ARRIVED; publish();
      arrived = arrived & ~(1 << _pid); goto idle
    }
#endif
  od;
#ifndef FAULT_NO_LAST_LOOK
  notify_after_unlock(1);
#endif
  atomic { arrived = arrived & ~(1 << _pid); goto idle }
}

/* ---- Crew::monitor ---- */

active proctype monitor() {
  byte count; bool found, late, was_last;
dormancy:
  atomic { monitor_called; monitor_called = false }
  do
  :: if
    :: atomic { ready != 0; found = true } /* Core::find_work */
    :: ready == 0 -> found = fresh != 0
    :: skip ->
      atomic {
        timeout; judge();
        quiet_ticks = (stranded -> quiet_ticks + 1 : 0);
        assert(no_long_delay && quiet_ticks <= 4);
        found = fresh + ready != 0
      }
    fi;
    atomic {
      if
      :: pusher_helped || (keeps_seat && quiet_ticks == 0) -> /* pushing */
        reserved = reserved || !resting
#ifdef FAULT_SEAT_KEPT_FOR_EVER
      :: !pusher_helped
#else
      :: !pusher_helped -> reserved = reserved && !found && keeps_seat
#endif
      fi;
#ifdef BUSY_HOST
      late = invited != 0 && invited_at_last_tick; invited_at_last_tick = invited != 0;
#endif
      if :: !found && workers + callers == 0 -> dormant = true; was_last = true :: skip fi;
      pusher_helped = false; found = false; publish()
    }
#ifdef FAULT_MONITOR_LEAVES_BLIND
    if :: !was_last -> notify_after_unlock(1) :: else fi;
#else
    notify_after_unlock(1);
#endif
    atomic {
#ifndef FAULT_NO_STAND_IN
      if :: late && unanswered != 0 -> unanswered-- :: else fi; /* A stand-in is called. */
#endif
      late = false;
      if :: was_last -> was_last = false; goto dormancy :: else fi
    }
  od
}

/* ---- The program ---- */

/* Core::push and Crew::notify_of_push. Queue::add_fresh and the unlock only release, so the load of
 * `wanted` may come before them, and miss a store. SpinLock::pass is there for this, the one
 * reordering that is modelled. */
inline push() {
  atomic { pending < PENDING; order = true; pending++; quiet_ticks = 0; dawdled = false }
  if
  :: !wanted -> fresh++; order = false
  :: if
    :: fresh++; order = false
#ifdef PARKS
    :: order = false; ready++
#endif
    fi;
    if
    :: !wanted
    :: wanted ->
      if
      :: dawdling -> /* Crew::may_dawdle */
        if :: atomic { pending == 1; dawdled = true } :: pending != 1 -> recruit(1) fi
      :: !dawdling -> recruit(1)
      fi
    fi
  fi
}

/* Wait::help, or `help` in run_ahead.cpp, with a seat; then Crew::leave. */
inline help_and_leave(as_pusher) {
  do
  :: take()
  :: run_body()
  :: hand_over()
  :: atomic {
      !has_op; callers--; quiet_ticks = 0;
      pusher_helped = pusher_helped || as_pusher;
      reserved = reserved || as_pusher || keeps_seat; publish()
    }
    break
  od;
#ifndef FAULT_CALLER_LEAVES_QUIETLY
  notify_after_unlock(1)
#endif
}

inline count_resting(asleep) {
  atomic {
    resting = asleep; quiet_ticks = 0;
#ifndef FAULT_SLEEPER_KEEPS_SEAT
    reserved = keeps_seat && !asleep;
#endif
    publish()
  }
  notify_after_unlock(1)
}

active proctype program() {
  byte count; bool has_op, found, force;
  do
  :: push()
  :: skip -> atomic { timeout; judge() }
#ifdef WAITS
  :: atomic { /* Crew::try_enter, for a waiter. */
      !full || (invited != 0 && !overfull);
      if :: full -> invited--; searching--; workers-- :: else fi;
      unanswered = (unanswered > invited -> invited : unanswered);
      callers++; publish()
    }
    help_and_leave(false)
  :: count_resting(true); last_any_time(); count_resting(false) /* Crew::Rest */
#endif
#ifdef HELPS
  :: atomic { /* Crew::try_enter, for a pusher. */
      if :: searching == 0 :: force = true fi;
      reserved = true; pusher_helped = true; quiet_ticks = 0;
      overdue = full && (force || overdue); force = false;
      if
      :: (full && !overdue) || overfull
      :: else -> crowded_in = crowded_in || full; found = true; callers++; publish()
      fi
    }
    if :: atomic { found; found = false } help_and_leave(true) :: !found fi
#endif
  od
}
