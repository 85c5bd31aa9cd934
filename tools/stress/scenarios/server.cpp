// A server: 16 threads take requests through one long-lived engine. Some fail, some are cancelled.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <stop_token>

#include "checks.h"
#include "plait/storage.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

using Clock = std::chrono::steady_clock;

/// Counts durations in buckets that are 2% wide.
class Latencies {
 public:
  void add(std::chrono::duration<double, std::micro> took) {
    const double bucket = std::log(std::max(took.count(), 1.0)) / std::log(growth);
    counts_[std::min(static_cast<std::size_t>(bucket), counts_.size() - 1)].fetch_add(
        1, std::memory_order_relaxed);
    total_.fetch_add(1, std::memory_order_relaxed);
  }
  [[nodiscard]] double total() const { return static_cast<double>(total_); }
  /// In microseconds.
  [[nodiscard]] double quantile(double share) const {
    int bucket = 0;
    for (double left = share * total(); left > 0; ++bucket)
      left -= static_cast<double>(counts_[bucket]);
    return std::pow(growth, bucket);
  }

 private:
  static constexpr double growth = 1.02;
  std::array<std::atomic<std::uint64_t>, 1000> counts_ = {};
  std::atomic<std::uint64_t> total_ = 0;
};

class Server {
 public:
  Server() { retrain(1); }

  void serve(Random& random) {
    if (random.one_in(50)) retrain(random.below(100));
    const int size = 1 + random.below(most_features);
    const int feature = random.below(1000);
    const bool fails = random.one_in(100);
    const bool cancelled = random.one_in(100);
    std::stop_source client;
    const Buffer input(size * sizeof(int));
    const Var reply = engine_.var("reply", [token = Token()] {});
    int score = -1;
    int weight = -1;

    engine_.push({overwrites(input)},
                 [=](Context& context) {
                   if (fails) throw Injected();
                   std::ranges::fill(input.data<int>(context), feature);
                 },
                 {.name = "receive", .lane = Lane::copy, .stop = client.get_token()});
    engine_.push({reads(input), reads(weights_), overwrites(reply)},
                 [&](Context& context) {
                   const std::span features = input.data<const int>(context);
                   const std::span weights = weights_.data<const int>(context);
                   const std::span products = scratch<int>(context, size);
                   for (int i = 0; i < size; ++i) products[i] = features[i] * weights[i];
                   score = std::accumulate(products.begin(), products.end(), 0);
                   weight = weights.back();
                 },
                 {.name = "score", .priority = random.below(2), .stop = client.get_token()});
    engine_.push({commutes(log_)}, [this] { ++logged_; }, {.name = "log", .priority = -1});
    if (cancelled) client.request_stop();  // It races with the bodies, and may come too late.
    count_operations(3);
    count_faults(fails || cancelled ? 1 : 0);

    try {
      engine_.wait(reply);
    } catch (const OpError& error) {
      require(cancelled || (fails && error.operation() == "receive"), "a sound request failed");
      require(score == -1, "a failed request was scored");
      return;
    }
    require(!fails && score == size * feature * weight, "a request got a wrong answer");
  }

  void close(int requests) {
    engine_.wait_all();  // Each failure has been reported, so it must not throw.
    require(logged_ == requests, "the log has lost or repeated a request");
  }

 private:
  static constexpr int most_features = 2000;

  void retrain(int weight) {
    engine_.push({overwrites(weights_)},
                 [this, weight](Context& context) {
                   std::ranges::fill(weights_.data<int>(context), weight);
                 },
                 {.name = "retrain"});
  }

  Engine& engine_ = default_engine();
  Buffer weights_{most_features * sizeof(int)};
  Var log_ = engine_.var("log");
  int logged_ = 0;
};

}  // namespace

void play_server(const Round& round) {
  constexpr int clients = 16;
  constexpr int requests = sanitized ? 50 : 500;
  static Latencies latencies;
  static std::atomic<std::size_t> most_bytes = 0;
  Random random(round.seed);
  Server server;
  on_threads(clients, random, [&](Random& own) {
    for (int i = 0; i < requests; ++i) {
      const Clock::time_point start = Clock::now();
      server.serve(own);
      latencies.add(Clock::now() - start);
      if (i % 16 != 0) continue;
      const MemoryStats stats = memory_stats();
      const std::size_t bytes = stats.live_bytes + stats.reserved_bytes;
      if (bytes > most_bytes.load(std::memory_order_relaxed))
        most_bytes.store(bytes, std::memory_order_relaxed);
    }
  });
  server.close(clients * requests);

  std::array<char, 120> note{};
  (void)std::snprintf(note.data(), note.size(),
                      "server: %.0f requests, p50 %.0f us, p99 %.0f us, buffers up to %zu KB",
                      latencies.total(), latencies.quantile(0.5), latencies.quantile(0.99),
                      most_bytes / 1000);
  set_note(note.data());
}

}  // namespace plait::stress
