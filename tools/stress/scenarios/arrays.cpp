// Random array operators, called from outside and inside bodies, against a sequential model.

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "checks.h"
#include "plait/ops.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

constexpr int array_count = 6;
using Arrays = std::array<Array, array_count>;
using Model = std::array<std::vector<std::uint64_t>, array_count>;

/// `target = f(left, right)`.
struct Statement {
  enum class Kind : std::uint8_t { elementwise, reversed, with_sum };

  explicit Statement(Random& random)
      : kind(random.pick({Kind::elementwise, Kind::reversed, Kind::with_sum})),
        target(random.below(array_count)),
        left(random.below(array_count)),
        right(random.below(array_count)) {}

  void apply(Model& model) const {
    const std::vector<std::uint64_t> a = model[left];
    const std::vector<std::uint64_t> b = model[right];
    const std::uint64_t total = std::reduce(b.begin(), b.end());
    for (std::size_t i = 0; i != a.size(); ++i) {
      model[target][i] = kind == Kind::elementwise ? a[i] * 3 + b[i] + 1
                         : kind == Kind::reversed  ? a[a.size() - 1 - i] + b[i] * 5
                                                   : a[i] + total;
    }
  }

  [[nodiscard]] Array evaluate(const Arrays& arrays) const {
    const Array& a = arrays[left];
    const Array& b = arrays[right];
    if (kind == Kind::elementwise) return a * 3 + b + ones_like(a);
    return kind == Kind::reversed ? flip(a) + b * 5 : a + sum(b).item<std::uint64_t>();
  }

  Kind kind;
  int target, left, right;
};

/// Stores each result whole, or in the pieces of a loop.
void run_in_body(Context& context, const Arrays& arrays, const std::vector<Statement>& statements,
                 bool in_pieces) {
  for (const Statement& statement : statements) {
    const Array result = statement.evaluate(arrays);
    const std::int64_t grain = in_pieces ? result.size() / 3 + 1 : result.size();
    context.parallel_for(result.size(), grain, [&](std::int64_t begin, std::int64_t end) {
      assign(slice(arrays[statement.target], {begin, end}), slice(result, {begin, end}));
    });
  }
}

void push_body(Engine& engine, const Arrays& arrays, Model& model, Random& random) {
  std::vector<Statement> statements;
  std::vector<Access> accesses;
  for (int i = 1 + random.below(3); i != 0; --i) {
    const Statement& s = statements.emplace_back(random);
    accesses.insert(accesses.end(),
                    {reads(arrays[s.left]), reads(arrays[s.right]), writes(arrays[s.target])});
    s.apply(model);
  }
  count_operations(statements.size());
  const auto body = [arrays, statements, in_pieces = random.one_in(2), token = Token()](
                        Context& context) { run_in_body(context, arrays, statements, in_pieces); };
  const PushOptions options{
      .priority = random.pick({0, 0, 1}),
      .lane = random.pick({Lane::compute, Lane::compute, Lane::copy, Lane::blocking})};
  if (!random.one_in(6)) return engine.push(accesses, body, options);
  Graph graph(engine);
  graph.add(accesses, body, options);
  graph.run();
}

void play_program(Engine& engine, Random& random) {
  const int length = random.pick({1, 7, 300, sanitized ? 2'000 : 40'000});
  Arrays arrays;
  Model model;
  for (int i = 0; i != array_count; ++i) {
    arrays[i] = arange(i, i + length, 1, DType::uint64, engine);
    model[i].resize(length);
    std::iota(model[i].begin(), model[i].end(), i);
  }
  for (int step = 0; step != 40; ++step) {
    if (random.one_in(2)) {
      push_body(engine, arrays, model, random);
      continue;
    }
    const Statement statement(random);
    assign(arrays[statement.target], statement.evaluate(arrays));
    statement.apply(model);
    count_operations(1);
  }
  for (int i = 0; i != array_count; ++i)
    require(arrays[i].to_vector<std::uint64_t>() == model[i], "an array differs from the model");
}

}  // namespace

void play_arrays(const Round& round) {
  Random random(round.seed);
  Engine engine(random_engine(random, round.threads));
  on_threads(1 + random.below(round.threads), random, [&](Random& own) {
    for (int i = sanitized ? 2 : 8; i != 0; --i) play_program(engine, own);
  });
  engine.wait_all();
}

}  // namespace plait::stress
