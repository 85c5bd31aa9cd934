/* A device's ring of fresh operations: Queue::add_fresh and Queue::take_fresh, in queue.h.
 *
 * One pusher adds ITEMS operations to a ring of SLOTS, taking the oldest itself when it is full,
 * and TAKERS threads take them.
 */

#ifndef ITEMS
#define ITEMS 4
#endif
#ifndef SLOTS
#define SLOTS 2
#endif
#ifndef TAKERS
#define TAKERS 2
#endif

hidden byte taken_in_order = 1; /* Each operation is taken once, and the oldest first. */
hidden byte none_lost = 1;      /* A look finds nothing only if the ring was empty during it. */

byte ring[SLOTS], head, tail, head_seen, tail_seen;

inline take_fresh() {
  my_head = head;
  do
  :: my_tail = tail_seen;
    if
    :: my_head >= my_tail ->
      if :: break /* It may not look. */ :: skip fi;
      atomic {
#ifdef FAULT_TAIL_NEVER_READ_AGAIN
        my_tail = (tail_seen == 0 -> tail : tail_seen);
#else
        my_tail = tail;
#endif
        assert(none_lost && (my_head < my_tail || head == tail))
      }
      if :: my_head >= my_tail -> break :: else fi;
      tail_seen = my_tail
    :: else
    fi;
#ifndef FAULT_SLOT_READ_LATE
    op = ring[my_head % SLOTS];
#endif
    if /* compare_exchange_weak, which may also fail for no reason. */
    :: atomic { head == my_head; head++ }
#ifdef FAULT_SLOT_READ_LATE
      op = ring[my_head % SLOTS];
#endif
      assert(taken_in_order && op == my_head + 1);
      break
    :: atomic { my_head = head; my_tail = 0; op = 0 }
    fi
  od;
  atomic { my_head = 0; my_tail = 0; op = 0 }
}

active [TAKERS] proctype taker() {
  byte my_head, my_tail, op;
  do :: take_fresh() od
}

/* Core::enqueue. Only the holder of the order lock writes `tail` and `head_seen`. */
active proctype pusher() {
  byte my_head, my_tail, op;
  do
  :: tail < ITEMS ->
    if :: tail - head_seen == SLOTS -> head_seen = head :: else fi;
    if
    :: tail - head_seen == SLOTS -> take_fresh() /* examine_oldest */
    :: else -> ring[tail % SLOTS] = tail + 1; tail++
    fi
  :: else -> break
  od
}
