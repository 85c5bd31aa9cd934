#include "queues.h"

#include <pthread.h>

#include <algorithm>
#include <list>
#include <random>
#include <thread>

#include "controls.h"

namespace stand_in {
namespace {

struct Queues {
  std::list<Stream> streams;
  std::condition_variable progress;
  std::mt19937_64 random;
  int max_delay_us = 200;
};

/// Most work starts at once, so that one stream often overtakes another.
std::chrono::microseconds random_delay() {
  auto& queues = the<Queues>();
  if (queues.random() % 4 != 0) return {};
  return std::chrono::microseconds(queues.random() % (queues.max_delay_us + 1));
}

bool is_done(const Mark& mark) { return mark == nullptr || mark->done; }

void finish(Task& task) {
  task = {.done = true};
  Lock::release(&task);
}

}  // namespace

Stream& Stream::open(Context& context, Kind kind) {
  std::list<Stream>& streams = the<Queues>().streams;
  const auto stream = streams.emplace(streams.end(), context, kind);
  std::thread([stream] {
    pthread_setname_np(pthread_self(), "stand-in");
    mark_stream_thread();
    const Lock lock;
    stream->serve();
    the<Queues>().streams.erase(stream);
  }).detach();
  return *stream;
}

Stream& Stream::legacy(Context& context) {
  for (Stream& stream : the<Queues>().streams) {
    if (&stream.context_ == &context && stream.kind_ == Kind::legacy) return stream;
  }
  return open(context, Kind::legacy);
}

void Stream::synchronize_all(Context& context) {
  std::vector<Mark> marks;
  for (const Stream& stream : the<Queues>().streams) {
    if (&stream.context_ == &context) marks.push_back(stream.last_);
  }
  for (const Mark& mark : marks) synchronize(context, mark);
  Lock::acquire(&context);  // For the streams that have ended.
}

void Stream::close() {
  closed_ = true;
  wake_.notify_one();
}

std::vector<Mark> Stream::predecessors() const {
  std::vector<Mark> marks = {last_};
  if (kind_ == Kind::non_blocking) return marks;
  const Kind partner = kind_ == Kind::legacy ? Kind::blocking : Kind::legacy;
  for (const Stream& other : the<Queues>().streams) {
    if (&other.context_ == &context_ && other.kind_ == partner) marks.push_back(other.last_);
  }
  return marks;
}

Mark Stream::add(Task task) {
  for (Mark& mark : predecessors()) task.after.push_back(std::move(mark));
  if (task.work) task.delay = random_delay();
  last_ = queue_.emplace_back(std::make_shared<Task>(std::move(task)));
  Lock::release(last_.get());
  wake_.notify_one();
  return last_;
}

bool Stream::can_start() const {
  return !stopped_ && !queue_.empty() && std::ranges::all_of(queue_.front()->after, is_done);
}

void Stream::serve() {
  while (true) {
    Lock::wait(wake_, [&] { return can_start() || (closed_ && queue_.empty()); });
    if (queue_.empty()) return;
    const Mark task = std::move(queue_.front());
    queue_.pop_front();
    run(*task);
    finish(*task);
    Lock::release(&context_);
    for (Stream& stream : the<Queues>().streams) {
      if (stream.can_start()) stream.wake_.notify_one();
    }
    the<Queues>().progress.notify_all();
  }
}

void Stream::run(Task& task) {
  Lock::acquire(&task);
  for (const Mark& mark : task.after) {
    if (mark != nullptr) Lock::acquire(mark.get());
  }
  if (task.fault != CUDA_SUCCESS) return stop_device(task.fault);
  if (!task.work) return;
  on_device_ = !task.is_host_function;
  Lock::outside([&] {
    std::this_thread::sleep_for(task.delay);
    task.work();
  });
  on_device_ = false;
}

/// A real fault ends the kernels that are running. Here they finish before anybody hears of it.
void Stream::stop_device(CUresult fault) {
  std::list<Stream>& streams = the<Queues>().streams;
  const auto is_ours = [&](const Stream& stream) { return &stream.context_ == &context_; };
  Lock::wait(the<Queues>().progress, [&] {
    for (Stream& stream : streams) stream.stopped_ |= is_ours(stream);
    return std::ranges::none_of(streams, [&](auto& s) { return is_ours(s) && s.on_device_; });
  });
  context_.fault = fault;
  for (Stream& stream : streams) {
    if (!is_ours(stream)) continue;
    for (const Mark& dropped : std::exchange(stream.queue_, {})) finish(*dropped);
    stream.wake_.notify_one();
  }
}

void query(Context& context, const Mark& mark) {
  context.require_sound();
  require(is_done(mark), CUDA_ERROR_NOT_READY);
  if (mark != nullptr) Lock::acquire(mark.get());
}

void synchronize(Context& context, const Mark& mark) {
  Lock::wait(the<Queues>().progress,
             [&] { return is_done(mark) || context.fault != CUDA_SUCCESS; });
  query(context, mark);
}

extern "C" void stand_in_seed(std::uint64_t seed, int max_delay_us) {
  const Lock lock;
  the<Queues>().random.seed(seed);
  the<Queues>().max_delay_us = std::max(0, max_delay_us);
}

}  // namespace stand_in
