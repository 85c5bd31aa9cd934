#include "team.h"

#include <sched.h>

#include "harness.h"

namespace bench {

void Counter::await(int count) const {
  for (int spins = 0; count_.load(std::memory_order_acquire) < count; ++spins) {
    if (spins > 10'000) std::this_thread::yield();  // The other thread may need this core.
  }
}

Team::Team(int size) {
  for (int rank = 1; rank < size; ++rank) threads_.emplace_back([this, rank] { serve(rank); });
}

Team::~Team() {
  job_ = nullptr;
  ++runs_;
  runs_.notify_all();
}

void Team::bind() {
  run([](int rank) {
    cpu_set_t mask;
    check(sched_getaffinity(0, sizeof mask, &mask) == 0, "the affinity mask cannot be read");
    for (int core = 0, seen = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &mask) && seen++ != rank) CPU_CLR(core, &mask);
    }
    check(sched_setaffinity(0, sizeof mask, &mask) == 0, "a thread cannot be bound to its core");
  });
}

void Team::run(const std::function<void(int)>& job) {
  job_ = &job;
  ended_.publish(0);
  ++runs_;
  runs_.notify_all();
  job(0);
  ended_.await(size() - 1);
}

void Team::share(int count, const std::function<void(int)>& job) {
  Counter next;
  run([&](int /*rank*/) {
    for (int i = next.take(); i < count; i = next.take()) job(i);
  });
}

void Team::serve(int rank) {
  for (int served = 0;; ++served) {
    runs_.wait(served);
    if (job_ == nullptr) return;
    (*job_)(rank);
    ended_.take();
  }
}

}  // namespace bench
