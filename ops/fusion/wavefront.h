#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fusion/program.h"

namespace plait::detail {

/// Passes that read shifted views of each other's results, as the steps of a time loop do. They
/// move along the first axis together, each lagging far enough behind those that it depends on. So
/// all of them work on a band of their arrays while that is in cache. This is *time skewing*.
///
/// An index on the first axis is a *position*. To run in parallel, the positions are cut into
/// chunks. Each pass leaves out those around a cut that depend on the other side, and then the
/// *seams* are filled in. This is *split tiling*.
class Wavefront {
 public:
  explicit Wavefront(int threads) noexcept : threads_(threads) {}

  [[nodiscard]] bool empty() const noexcept { return members_.empty(); }
  /// Whether a pass would be worth starting a wavefront with.
  [[nodiscard]] bool suits(const Pass& pass) const;
  /// Whether a step must come after any of the passes. Its buffers must have their addresses.
  [[nodiscard]] bool conflicts_with(const Step& step, std::span<const PlannedBuffer> buffers) const;

  /// Takes the program, unless it cannot follow the others closely.
  [[nodiscard]] bool add(Program& program, std::span<const PlannedBuffer> buffers);
  /// Runs the programs, and forgets them.
  void run(Context& context, Scratch& scratch);

 private:
  /// A pass does its position `i` at the time `i + lag`. Around a cut at `s`, its seam is the
  /// positions [s - lag, s + reach).
  struct Timing {
    std::int64_t lag, reach;
  };
  struct Member {
    /// Runs the positions [from, to), if there are any.
    void run(std::byte* scratch, std::int64_t from, std::int64_t to) const {
      if (from < to) program.run_rows(scratch, from * rows, to * rows);
    }

    Program program;
    std::int64_t positions;  ///< 1 if it runs as a whole, as a statement on the top row does.
    std::int64_t rows;       ///< At each position.
    Timing timing;
  };
  /// The bounds that some uses of a buffer set to the timing of later ones, in bytes.
  struct Bounds {
    std::int64_t lag, reach;
  };
  /// What the passes do with some memory, which several dead buffers may have had in turn.
  struct Storage {
    const std::byte* address;
    std::int64_t pitch = 0;  ///< The bytes from one position to the next, or 0 until that is known.
    std::optional<Bounds> reads = {}, writes = {};
    bool read_out_of_step = false;  ///< With another pitch, so that it must not be written.
    std::int64_t first_lag = 0;     ///< The `Bounds::lag` of its first use.
  };
  /// One view of a pass.
  struct PlacedView {
    std::size_t storage;
    Step::Footprint bytes;  ///< At its first position.
    bool writes;
  };

  [[nodiscard]] bool try_add(Program& program, std::int64_t positions,
                             std::span<const PlannedBuffer> buffers);
  [[nodiscard]] bool list_uses(const Pass& pass, bool as_a_whole,
                               std::span<const PlannedBuffer> buffers);
  [[nodiscard]] bool list_use(const Step& step, const Step::View& view, const PlannedBuffer& buffer,
                              bool as_a_whole);
  [[nodiscard]] Timing earliest_timing() const;
  /// Notes the uses, and returns how many bytes must stay in cache between the uses of each row.
  [[nodiscard]] std::int64_t note_uses(Timing timing);
  void run_chunk(std::byte* scratch, std::optional<std::int64_t> left,
                 std::optional<std::int64_t> right) const;
  void run_seam(std::byte* scratch, std::int64_t cut) const;

  int threads_;
  std::vector<Member> members_;
  std::vector<Storage> storages_;
  std::int64_t widest_seam_ = 0;

  // Of the pass that is being added.
  std::vector<Storage> trial_;
  std::vector<PlacedView> uses_;
};

}  // namespace plait::detail
