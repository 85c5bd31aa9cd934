#include <dlpack/dlpack.h>

#include <array>
#include <chrono>
#include <cmath>
#include <complex>
#include <latch>
#include <limits>
#include <numeric>
#include <optional>
#include <random>
#include <span>

#include "mpi/ranks.h"

namespace plait::testing {
namespace {

using mpi::Reduction;
using Exchange = Ranks;
using Pieces = Ranks;
using Scale = Ranks;

TEST_F(Exchange, EachCallMovesItsElements) {
  const Array mine = range(3) + rank;
  const Array received = blank({3});
  comm.send(mine, next);
  comm.receive(received, previous);
  const Array sum = comm.allreduce(mine);
  const Array all = comm.allgather(mine);
  comm.broadcast(mine, last);

  EXPECT_THAT(ints(received), ElementsAre(previous, previous + 1, previous + 2));
  EXPECT_THAT(ints(sum), ElementsAre(rank_sum, rank_sum + size, rank_sum + 2 * size));
  EXPECT_EQ(all.shape(), (Shape{size, 3}));
  EXPECT_EQ(ints(all), ints(expand_dims(range(size), 1) + range(3)));
  EXPECT_THAT(ints(mine), ElementsAre(last, last + 1, last + 2));
}

TEST_F(Exchange, ReductionsAgreeWithTheOperatorsInEveryDtype) {
  using Fold = Array (*)(ArrayOrScalar, ArrayOrScalar);
  const std::array<std::pair<Reduction, Fold>, 4> folds = {{{Reduction::sum, add},
                                                            {Reduction::prod, multiply},
                                                            {Reduction::min, minimum},
                                                            {Reduction::max, maximum}}};
  for (int index = 0; index <= static_cast<int>(DType::float64); ++index) {
    const auto dtype = static_cast<DType>(index);
    // Integers overflow and use the top bit. Reals stay exact, so that order does not matter.
    const std::int64_t scale = dtype < DType::float16 ? 0x3535353535353535 : 1;
    const auto share = [&](int r) {
      return astype((floor_divide(range(2100), r + 1) % 4 - 1) * scale, dtype);
    };
    for (const auto& [reduction, fold] : folds) {
      Array expected = share(0);
      for (int r = 1; r < size; ++r) expected = fold(expected, share(r));
      for (const Slice part : {Slice{.stop = 200}, Slice{}}) {  // In the notices, and through MPI.
        const Array actual = comm.allreduce(slice(share(rank), part), {.reduction = reduction});
        EXPECT_EQ(actual.dtype(), dtype);
        EXPECT_EQ(ints(actual), ints(slice(expected, part)))
            << dtype << ' ' << static_cast<int>(reduction);
      }
    }
  }
}

TEST_F(Exchange, ANanOnAnyRankWinsMinAndMax) {
  const Array x = where(range(size) == rank, std::numeric_limits<double>::quiet_NaN(), 1.0);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const Reduction reduction : {Reduction::min, Reduction::max}) {
      EXPECT_EQ(ints(isnan(comm.allreduce(astype(x, dtype), {reduction}))), Ints(size, 1));
    }
  }
}

TEST_F(Exchange, ComplexArraysTravel) {
  const Array x = array<std::complex<double>>({{1, rank + 0.5}}, engine);
  EXPECT_EQ(comm.allgather(x).to_vector<std::complex<double>>().back().imag(), last + 0.5);
}

TEST_F(Exchange, StridedArraysTravelInRowMajorOrder) {
  const Array x = transpose(reshape(range(4) + rank, {2, 2}));
  const auto columns = [](const Array& a) { return slice(a, {.step = -2}, -1); };
  const Array wide = blank({2, 4});
  comm.send(x, next);
  comm.receive(columns(wide), previous);
  const int p = previous;
  EXPECT_THAT(ints(wide), ElementsAre(0, p + 2, 0, p, 0, p + 3, 0, p + 1));

  comm.allreduce(x, columns(wide));
  EXPECT_EQ(ints(columns(wide)), ints((x - rank) * size + rank_sum));

  const Array deep = blank({size, 2, 4});
  comm.allgather(x, columns(deep));
  EXPECT_EQ(ints(columns(deep)), ints(x - rank + reshape(range(size), {size, 1, 1})));

  comm.broadcast(rank == 0 ? broadcast_to(number(7), {2, 2}) : x, 0);
  EXPECT_EQ(ints(x), rank == 0 ? (Ints{0, 2, 1, 3}) : Ints(4, 7));
}

TEST_F(Exchange, AnOutputMayOverlapItsInput) {
  const Array x = range(4);
  comm.allreduce(x, x);
  EXPECT_EQ(ints(x), ints(range(4) * size));

  const Array y = range(4);
  comm.allreduce(slice(y, {.stop = 3}), slice(y, {.start = 1}));
  EXPECT_THAT(ints(y), ElementsAre(0, 0, size, 2 * size));

  const Array z = range(4);
  comm.allreduce(flip(z), z);
  EXPECT_THAT(ints(z), ElementsAre(3 * size, 2 * size, size, 0));

  for (const int row : {rank, next}) {
    const Array rows = blank({size, 2}) + rank;
    comm.allgather(squeeze(slice(rows, {row, row + 1}), 0), rows);
    EXPECT_EQ(ints(rows), ints(range(2 * size) >> 1));
  }
}

TEST_F(Exchange, EmptyArraysAndScalarsTravel) {
  const Array none = blank({0, 3});
  comm.send(none, next);
  comm.receive(none, previous);
  comm.broadcast(none, 0);
  EXPECT_EQ(ints(comm.allreduce(none)), Ints{});
  EXPECT_EQ(comm.allgather(none).shape(), (Shape{size, 0, 3}));
  EXPECT_EQ(ints(comm.allgather(reshape(number(rank), {}))), ints(range(size)));
}

TEST_F(Exchange, EveryRankMaySendFromAnArrayAndThenReceiveIntoIt) {
  const Array x = blank({1 << 17}) + rank;  // More than MPI would buffer.
  comm.send(x, next);
  comm.receive(x, previous);
  EXPECT_THAT(ints(sum(x)), ElementsAre(previous << 17));
}

TEST_F(Exchange, CallsMatchInPushOrderWhicheverIsReadyFirst) {
  const std::array inputs = {number(1), number(100)};
  const std::array received = {number(0), number(0)};
  Gate gate(engine, {writes(inputs.at(rank % 2)), writes(received.at(rank / 2 % 2))});
  const std::array sums = {comm.allreduce(inputs[0]), comm.allreduce(inputs[1])};
  for (const Array& x : inputs) comm.send(x, next);
  for (const Array& out : received) comm.receive(out, previous);

  // Later calls pass those that are held, and no thread is taken up meanwhile.
  const Array later = number(0);
  comm.send(number(7), next);
  comm.receive(later, previous);
  EXPECT_THAT(ints(comm.allreduce(later)), ElementsAre(7 * size));
  gate.open();
  EXPECT_THAT(ints(concat({sums[0], sums[1], received[0], received[1]})),
              ElementsAre(size, 100 * size, 1, 100));
}

struct Lengths : Ranks, ::testing::WithParamInterface<std::int64_t> {};
INSTANTIATE_TEST_SUITE_P(Exchange, Lengths, ::testing::Values(1, 300));

TEST_P(Lengths, RandomProgramsGiveTheSerialResult) {
  const std::int64_t length = GetParam();
  constexpr int count = 6;
  std::mt19937 draw(size);
  std::vector<Array> arrays;
  std::vector<Ints> model(count, Ints(size));  // Every rank's value of each array.
  for (Ints& values : model) {
    std::iota(values.begin(), values.end(), draw() % 100);
    arrays.push_back(blank({length}) + values[rank]);
  }
  for (int step = 0; step < (length == 1 ? 1500 : 200); ++step) {  // Far enough for backpressure.
    const auto a = draw() % count;
    const auto b = draw() % count;
    const auto r = static_cast<int>(draw() % size);
    const Ints from = model[a];
    switch (draw() % 5) {
      case 0:
        comm.allreduce(arrays[a] % 1000, arrays[b]);
        model[b] = Ints(size, std::transform_reduce(from.begin(), from.end(), 0L, std::plus(),
                                                    [](auto value) { return value % 1000; }));
        break;
      case 1:
        comm.broadcast(arrays[a], r);
        model[a] = Ints(size, from[r]);
        break;
      case 2:
        comm.send(arrays[a], (rank + r) % size);
        comm.receive(arrays[b], (rank + size - r) % size);
        std::ranges::rotate_copy(from, from.end() - r, model[b].begin());
        break;
      default:
        if (rank == r) add(arrays[b], arrays[a] % 1000, arrays[b]);
        model[b][r] += from[r] % 1000;
    }
  }
  for (int i = 0; i < count; ++i) EXPECT_EQ(ints(arrays[i]), Ints(length, model[i][rank]));
}

TEST_P(Lengths, ManySendsMayComeBeforeTheirReceives) {
  const Array rows = expand_dims(range(GetParam() == 1 ? 3000 : 100), 1) + blank({GetParam()});
  const Array received = zeros_like(rows);
  for (std::int64_t i = 0; i < rows.shape()[0]; ++i) comm.send(slice(rows, {i, i + 1}), next);
  for (std::int64_t i = 0; i < rows.shape()[0]; ++i)
    comm.receive(slice(received, {i, i + 1}), previous);
  EXPECT_EQ(ints(received), ints(rows));
}

TEST_F(Exchange, LargeCollectivesGoOnWhileAllOfOneRanksThreadsCompute) {
  Engine single({.threads = 1, .schedule = Schedule::parallel});
  const Array x = arange(1000, DType::int64, single) + rank;
  const Array sent = copy(x);
  const Array total = zeros_like(x);
  const Array all = zeros({size, 1000}, DType::int64, single);
  single.wait_all();
  std::latch started(1);
  std::latch ended(1);
  single.push({}, [&] {
    started.count_down();
    if (rank == last) ended.wait();
  });
  started.wait();
  comm.allreduce(x, total);
  comm.allgather(x, all);
  comm.broadcast(sent, 0);
  for (const Array& result : {total, all, sent}) single.wait(result);
  ended.count_down();
  single.wait_all();
  EXPECT_EQ(ints(total), ints(range(1000) * size + rank_sum));
  EXPECT_EQ(ints(all), ints(expand_dims(range(size), 1) + range(1000)));
  EXPECT_EQ(ints(sent), ints(range(1000)));
}

TEST_F(Exchange, LargeCollectivesOfTwoCommunicatorsMayComeInOppositeOrders) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(world(), 0, -rank, &reversed);
  const std::array comms = {comm, mpi::Communicator(reversed)};
  MPI_Comm_free(&reversed);
  const Array x = range(1000);
  const Ints expected = ints(x * size);
  for (int round = 0; round < 20; ++round) {
    const std::array sums = {comms.at(rank % 2).allreduce(x), comms.at(1 - rank % 2).allreduce(x)};
    for (const Array& total : sums) EXPECT_EQ(ints(total), expected);
  }
}

TEST_P(Lengths, CallsOnSharedMemoryEndBeforeItsOwnerTouchesIt) {
  const std::int64_t length = GetParam();
  const Array x = blank({length});
  DLManagedTensorVersioned* const exported = to_dlpack(x);
  const std::span theirs(static_cast<std::int64_t*>(exported->dl_tensor.data), length);
  const Array received = blank({length});
  for (int round = 1; round <= 10; ++round) {
    std::ranges::fill(theirs, round);
    const std::array results = {comm.allreduce(x), sum(comm.allgather(x), 0)};
    comm.send(x, next);
    comm.broadcast(rank == 0 ? x : received, 0);
    std::ranges::fill(theirs, -1);
    EXPECT_EQ(ints(received), Ints(length, rank == 0 ? round - 1 : round));
    comm.receive(received, previous);
    EXPECT_EQ(ints(received), Ints(length, round));
    for (const Array& result : results) EXPECT_EQ(ints(result), Ints(length, round * size));

    comm.allreduce(received, x);
    EXPECT_EQ(theirs.back(), round * size);
    comm.broadcast(rank == 0 ? received : x, 0);
    EXPECT_EQ(theirs.back(), rank == 0 ? round * size : round);
  }
  exported->deleter(exported);
}

TEST_F(Exchange, CallsOnMemoryThatIsSharedAsDeferredDoNotWait) {
  const Array x = range(4);
  DLManagedTensorVersioned* const exported = to_dlpack(x, {.sharing = Sharing::deferred});
  const Array evens = slice(x, {.step = 2});
  Gate gate(engine, {writes(x)});
  comm.allreduce(evens, evens);
  comm.send(evens, next);
  comm.receive(slice(x, {.start = 1, .step = 2}), previous);
  comm.broadcast(evens, 0);
  gate.open();
  EXPECT_THAT(ints(from_dlpack(exported)), ElementsAre(0, 0, 2 * size, 2 * size));
}

TEST_F(Exchange, ASumHasTheSameBitsWhateverTheLoadAndWhereverItsInputLies) {
  Engine single({.threads = 1, .schedule = Schedule::parallel});
  const Array x = sin(arange(20'000, DType::float32, single) * (rank + 1));
  const std::vector<float> first = comm.allreduce(x).to_vector<float>();
  for (int round = 0; round < 4; ++round) {
    const Array out = copy(x);
    single.wait_all();
    std::latch ended(1);
    if (round % 2 == 0) single.push({}, [&] { ended.wait(); });
    comm.allreduce(round % size == rank ? out : x, out);  // In place on one rank alone.
    EXPECT_TRUE(single.wait_for(out, std::chrono::minutes(1)));
    ended.count_down();
    single.wait_all();
    EXPECT_EQ(out.to_vector<float>(), first);
  }
}

TEST_F(Exchange, AnExplanationNamesTheCallItsRankAndItsPeer) {
  const Array x = number(0);
  engine.wait_all();
  comm.receive(x, previous);
  EXPECT_THAT(engine.explain(x), HasSubstr("receive on rank " + std::to_string(rank) +
                                           " from rank " + std::to_string(previous)));
  MPI_Barrier(world());
  comm.send(number(1), next);
}

TEST_F(Exchange, ArraysAndTheCommunicatorMayBeDroppedWhileCallsArePending) {
  const std::size_t before = memory_stats().live_bytes;
  {
    const Array x = blank({1000}) + 1;
    Gate gate(engine, {writes(x)});
    const Array total = [&] {
      const mpi::Communicator brief(world());
      const Array y = empty_like(x);
      brief.send(x + 1, next);
      brief.receive(y, previous);
      (void)brief.allgather(y);
      return brief.allreduce(sum(y));
    }();
    gate.open();
    EXPECT_THAT(ints(total), ElementsAre(2000 * size));
  }
  engine.wait_all();
  EXPECT_EQ(memory_stats().live_bytes, before);
}

TEST_F(Exchange, CommunicatorsAreApartFromEachOtherAndFromTheHost) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(world(), rank % 2, rank, &half);
  const mpi::Communicator alike(half);
  MPI_Comm_free(&half);

  Array both;
  Array some;
  if (rank == 0) some = alike.allreduce(number(1));
  both = comm.allreduce(number(1));
  if (rank != 0) some = alike.allreduce(number(1));
  int heard = -1;
  MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world(),
               MPI_STATUS_IGNORE);
  EXPECT_EQ(heard, previous);
  EXPECT_THAT(ints(concat({both, some})), ElementsAre(size, (size + 1 - rank % 2) / 2));
}

TEST_F(Exchange, AnOperationMayMakeACall) {
  const Array x = number(1);
  engine.push({}, [&] { comm.allreduce(x, x); });
  engine.wait_all();
  EXPECT_THAT(ints(x), ElementsAre(size));
}

TEST_F(Pieces, ALongArrayArrivesWhole) {
  const Array counting = arange((1 << 22) + 3, DType::int32, engine);  // Just over one piece.
  const auto same = [](const Array& a, const Array& b) { return ints(all(a == b)).at(0) == 1; };
  const Array x = counting + rank;
  EXPECT_TRUE(same(comm.allreduce(x), counting * size + rank_sum));
  EXPECT_TRUE(same(comm.allgather(x), stack({counting, counting + 1})));
  comm.send(x, next);
  comm.receive(x, previous);
  EXPECT_TRUE(same(x, counting + previous));
  comm.broadcast(x, 0);
  EXPECT_TRUE(same(x, counting + last));
}

TEST_F(Scale, CountsPast2To31Travel) {
  constexpr std::int64_t half = (std::int64_t{1} << 30) + 3;
  const Array x = zeros({2, half}, DType::uint8, engine);
  const Array corner = slice(slice(x, {.start = 1}), {.start = -1}, 1);
  const auto total_and_corner = [&] { return Ints{ints(sum(x)).at(0), ints(corner).at(0)}; };

  assign(corner, rank + 3);
  comm.allreduce(x, x);
  EXPECT_THAT(total_and_corner(), ElementsAre(7, 7));

  assign(corner, rank + 10);
  comm.broadcast(x, 1);
  EXPECT_THAT(ints(corner), ElementsAre(11));

  assign(slice(slice(x, {.stop = 1}), {.stop = 1}, 1), rank + 1);
  assign(corner, corner + rank);
  comm.allgather(squeeze(slice(x, {rank, rank + 1}), 0), x);
  EXPECT_THAT(total_and_corner(), ElementsAre(13, 12));

  assign(corner, rank + 20);
  if (rank == 0) comm.send(x, 1);
  if (rank == 1) comm.receive(x, 0);
  EXPECT_THAT(total_and_corner(), ElementsAre(21, 20));
}

}  // namespace
}  // namespace plait::testing
