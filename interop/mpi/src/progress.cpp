#include "progress.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "library.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/polling.h"

namespace plait::detail::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// An answer is likely for this long after something has moved.
constexpr auto answer_time = 50us;
/// The background thread looks in this often while the program's own threads poll, or lately did,
/// and while compute bodies need every core.
constexpr auto watch_time = 1ms;
/// After this long without news, it is cheaper to be woken for the next call than to look for it.
constexpr auto burst_time = 400us;

/// MPI cannot wake a thread, so it naps, for a small share of the time that it has waited already.
Clock::duration nap_after(Clock::duration quiet) {
  return std::clamp<Clock::duration>(quiet / 8, answer_time, 1ms);
}

constinit std::atomic<bool> forked = false;

/// Whether this thread is inside a poll, which may run the body of another call.
constinit thread_local bool polling = false;

class Progress {
 public:
  /// Null until the first communicator. It is never destroyed: its thread may be running at an
  /// exit, and MPI may be ended by a static.
  static inline constinit std::atomic<Progress*> instance = nullptr;

  Progress() {
    // The first thing that the standard has `MPI_Finalize` do is to delete these attributes.
    const auto on_copy = [](Handle, int, void*, void*, void*, int* copied) {
      *copied = 0;
      return 0;
    };
    const auto on_delete = [](Handle, int, void*, void*) {
      end(true);
      return 0;
    };
    int key = 0;
    library.Comm_create_keyval(on_copy, on_delete, &key, nullptr);
    library.Comm_set_attr(library.COMM_SELF, key, nullptr);
    library.Comm_free_keyval(&key);
    thread_ = std::thread(&Progress::serve, this);
    instance = this;
    static constexpr Poller poller = {
        []() noexcept { return instance.load()->poll_for_waiter(); },
        [](int change) noexcept { instance.load()->count_sleepers(change); }};
    set_poller(&poller);
    pthread_atfork(nullptr, nullptr, [] {
      forked = true;
      set_poller(nullptr);
    });
  }

  static void end(bool free) noexcept {
    Progress* const progress = instance;
    if (progress != nullptr && !forked) without_interpreter([=] { progress->finish(free); });
  }

  void add(std::shared_ptr<Polled> polled) {
    const std::lock_guard lock(poll_mutex_);
    if (finished_) throw Error("MPI is ending");
    sweep();
    stranded_.reserve(stranded_.size() + all_.size() + 1);
    all_.push_back(std::move(polled));
    request_poll();
  }

  void request_poll() noexcept {
    requested_ = true;
    if (wakes_on_request_) wake();
  }

  void poll_now() noexcept {
    requested_ = true;
    (void)poll_for_waiter();
    if (wakes_on_request_ && wanted()) wake();
  }

  /// To `free` the communicators, it waits for the other ranks too.
  void finish(bool free) noexcept {
    if (!finished_.exchange(true)) {
      wake();
      thread_.join();
    }
    const std::lock_guard lock(poll_mutex_);
    for (const std::shared_ptr<Polled>& polled : all_) polled->close();
    for (Clock::time_point moved = Clock::now(); sweep() || (free && !all_.empty());) {
      const Activity activity = poll();
      if (activity.moved || activity.transferring) moved = Clock::now();
      if (const Clock::duration quiet = Clock::now() - moved; quiet > answer_time)
        std::this_thread::sleep_for(nap_after(quiet));
    }
  }

 private:
  [[nodiscard]] bool wanted() const noexcept { return requested_ || busy_; }

  /// Needs `poll_mutex_`.
  Activity poll() noexcept {
    if (requested_) {
      busy_ = true;  // So that it is never seen as unwanted in between.
      requested_ = false;
    }
    Activity all;
    polling = true;
    for (const std::shared_ptr<Polled>& polled : all_) {
      const Activity one = polled->poll();
      all = {all.moved || one.moved, all.busy || one.busy, all.transferring || one.transferring,
             all.listening || one.listening};
    }
    polling = false;
    listening_.store(all.listening, std::memory_order_relaxed);
    busy_.store(all.busy, std::memory_order_release);
    return all;
  }

  /// Drops the channels that have ended, and returns whether any is still needed. Needs
  /// `poll_mutex_`.
  bool sweep() noexcept {
    bool needed = false;
    std::erase_if(all_, [&](const std::shared_ptr<Polled>& polled) {
      const Teardown teardown = polled->try_to_tear_down();
      if (teardown == Teardown::stranded) stranded_.push_back(polled);
      needed = needed || teardown == Teardown::needed;
      return teardown >= Teardown::freed;
    });
    return needed;
  }

  bool poll_for_waiter() noexcept {
    if (!wanted() || polling) return false;
    waiter_polled_.store(true, std::memory_order_relaxed);
    if (const std::unique_lock lock(poll_mutex_, std::try_to_lock); lock) poll();
    return true;
  }

  void count_sleepers(int change) noexcept {
    sleepers_ += change;
    if (change < 0 || forked) return;
    waiter_polled_.store(false, std::memory_order_relaxed);
    if (wanted() || !wakes_on_request_) wake();
  }

  void wake() noexcept {
    {
      const std::lock_guard lock(sleep_mutex_);
      wakes_on_request_ = false;
      woken_ = true;
    }
    wake_up_.notify_one();
  }

  /// With `wake_on_request`, the next request for a poll ends the sleep, and `time` applies only
  /// if there is something to poll for.
  void sleep(Clock::duration time, bool wake_on_request) noexcept {
    std::unique_lock lock(sleep_mutex_);
    wakes_on_request_ = wake_on_request;
    const auto woken = [&] { return woken_ || (wake_on_request && requested_); };
    if (!wake_on_request || wanted()) {
      wake_up_.wait_for(lock, time, woken);
    } else if (listening_) {
      wake_up_.wait_for(lock, listening_period, woken);
    } else {
      wake_up_.wait(lock, woken);
    }
    wakes_on_request_ = false;
    woken_ = false;
  }

  void serve() noexcept {
    pthread_setname_np(pthread_self(), "plait-mpi");
    prctl(PR_SET_TIMERSLACK, 1000);  // Or every nap would last 50 microseconds more.
    for (Clock::time_point moved, waiter_polled_at; !finished_;) {
      std::unique_lock lock(poll_mutex_, std::try_to_lock);
      if (!lock) {  // A waiter is polling. If it goes to sleep, it wakes this thread.
        sleep(sleepers_ != 0 ? answer_time : Clock::duration(watch_time), false);
        continue;
      }
      const Activity activity = wanted() || listening_ ? poll() : Activity();
      const bool saturated = std::ranges::any_of(all_, &Polled::saturated);
      lock.unlock();

      const Clock::time_point now = Clock::now();
      if (waiter_polled_.exchange(false, std::memory_order_relaxed)) waiter_polled_at = now;
      if (activity.moved || waiter_polled_at == now) moved = now;
      const Clock::duration quiet = now - moved;
      const bool awaited = sleepers_ != 0;
      const bool relieved =
          waiter_polled_at == now || (!activity.busy && now - waiter_polled_at < 4 * watch_time);
      if (saturated || (relieved && !awaited)) {
        sleep(watch_time, false);
      } else if (activity.transferring || (awaited && activity.busy && quiet < answer_time)) {
        if (activity.moved) std::this_thread::yield();  // What is now ready may need this core.
      } else {
        sleep(nap_after(quiet), awaited || quiet > burst_time);
      }
    }
  }

  std::mutex poll_mutex_;  // Its holder polls. It guards the next two members.
  std::vector<std::shared_ptr<Polled>> all_;
  std::vector<std::shared_ptr<Polled>> stranded_;

  std::atomic<bool> requested_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> listening_ = false;
  std::atomic<bool> waiter_polled_ = false;  // A waiter has polled since the thread last looked.
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> finished_ = false;

  std::mutex sleep_mutex_;
  std::condition_variable wake_up_;
  bool woken_ = false;
  std::atomic<bool> wakes_on_request_ = false;
  std::thread thread_;
};

}  // namespace

void start_polling(std::shared_ptr<Polled> polled) {
  static auto* const progress = make_singleton([] { return new Progress; });
  progress->add(std::move(polled));
}

void request_poll() noexcept { Progress::instance.load()->request_poll(); }

void poll_now() noexcept { Progress::instance.load()->poll_now(); }

bool in_forked_child() noexcept { return forked; }

void finish() noexcept { Progress::end(false); }

}  // namespace plait::detail::mpi
