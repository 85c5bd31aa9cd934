// Tracks boxes through a video: track [FILE.npy], whose rows are frame, x1, y1, x2, y2.
//
// Each frame's boxes are matched to the previous frame's by overlap. Every frame is pushed without
// waiting, so the matchings run in parallel, and only the linking of tracks runs in order.

#include <dlpack/dlpack.h>
#include <plait/plait.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <map>
#include <span>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace {

using Frames = std::map<std::int64_t, std::vector<std::int64_t>>;  // Each frame's rows.

struct Scene {
  plait::Array detections;
  std::vector<std::int64_t> lengths = {};  // The right answer, if it is known.
};

// Eight people cross the picture in turn, and the detector now and then misses one.
Scene generated_scene() {
  std::vector<double> rows;
  std::vector<std::int64_t> lengths;
  std::array<std::int64_t, 8> seen = {};
  for (int frame = 1; frame <= 300; ++frame) {
    for (int person = 0; person < 8; ++person) {
      const int age = frame - 20 * person;
      const bool missed = age < 1 || age > 160 || (age + 7 * person) % 61 == 0;
      seen.at(person) = missed ? 0 : seen.at(person) + 1;
      if (missed) continue;
      lengths.push_back(seen.at(person));
      const double x = 4.0 * age;
      const double y = 45.0 * person;
      rows.insert(rows.end(), {static_cast<double>(frame), x, y, x + 40, y + 90});
    }
  }
  return {plait::reshape(plait::array(rows), {-1, 5}), lengths};
}

Frames group_by_frame(const plait::Array& detections) {
  std::ostringstream problem;
  if (detections.rank() != 2 || detections.shape()[1] != 5) {
    problem << "expected shape (N, 5), rows of frame, x1, y1, x2, y2, not " << detections.shape();
    throw std::invalid_argument(problem.str());
  }
  const plait::Array numbers = plait::slice(detections, {0, 1}, 1);
  Frames frames;
  std::int64_t row = 0;
  for (const double frame : plait::astype(numbers, plait::DType::float64).to_vector<double>()) {
    if (frame != std::floor(frame) || std::abs(frame) > 1e15) {
      problem << "row " << row << " has frame " << frame << ", not a whole number up to 1e15";
      throw std::invalid_argument(problem.str());
    }
    frames[static_cast<std::int64_t>(frame)].push_back(row++);
  }
  return frames;
}

// For each detection, how many boxes its track has up to and including it.
plait::Array track(const plait::Array& detections, const Frames& frames) {
  const plait::Array boxes = plait::slice(detections, {.start = 1}, 1);
  plait::Array lengths = plait::full({detections.shape()[0]}, 1, plait::DType::int64);
  for (const auto& [frame, rows] : frames) {
    if (!frames.contains(frame - 1)) continue;
    const std::vector<std::int64_t>& earlier = frames.at(frame - 1);
    const plait::Array overlap = plait::box_iou(plait::take(boxes, plait::array(rows), 0),
                                                plait::take(boxes, plait::array(earlier), 0));
    const plait::Array match = plait::bipartite_matching(overlap, {.threshold = 0.3}).rows;

    const auto link = [match, lengths, now = rows, earlier](plait::Context& context) {
      const auto* partner = match.data<const std::int64_t>(context);
      auto* length = lengths.data<std::int64_t>(context);
      for (std::size_t i = 0; i < now.size(); ++i) {
        if (partner[i] >= 0) length[now[i]] += length[earlier[partner[i]]];
      }
    };
    plait::default_engine().push({plait::reads(match), plait::writes(lengths)}, link,
                                 {.name = "link"});
  }
  return lengths;
}

void report(const Frames& frames, std::span<const std::int64_t> lengths) {
  const auto tracks = std::ranges::count(lengths, 1);
  std::cout << "frames="
            << (frames.empty() ? 0 : frames.rbegin()->first - frames.begin()->first + 1)
            << " detections=" << lengths.size() << " matches=" << std::ssize(lengths) - tracks
            << " tracks=" << tracks
            << " longest=" << (lengths.empty() ? 0 : std::ranges::max(lengths)) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2) {
    std::cerr << "usage: track [FILE.npy]\n";
    return 2;
  }
  if (argc == 1)
    std::cout << "track: boxes are matched in all frames at once, and linked in order.\n  ";
  auto [detections, expected] = argc == 2 ? Scene{plait::load(argv[1])} : generated_scene();
  const Frames frames = group_by_frame(detections);
  DLManagedTensorVersioned* result = plait::to_dlpack(track(detections, frames));
  detections = {};  // Every handle is now gone; the export alone keeps the result alive.
  const std::span lengths(static_cast<const std::int64_t*>(result->dl_tensor.data),
                          static_cast<std::size_t>(result->dl_tensor.shape[0]));
  report(frames, lengths);
  const bool right = std::ranges::equal(lengths, expected);
  result->deleter(result);
  if (argc == 2) return 0;
  if (!right) throw std::runtime_error("the tracks differ from the scene's");
  std::cout << "  Every track is that of the generated scene.\n";
} catch (const std::invalid_argument& error) {
  std::cerr << "track: " << argv[1] << ": " << error.what() << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << "track: " << error.what() << '\n';
  return 1;
}
