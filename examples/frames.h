#pragma once

// A game's world, and the 40 systems of its frame. It knows no scheduler.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace frames {

/// A component is one number for each entity.
enum Component : std::uint8_t {
  steering,
  force_x,
  force_y,
  speed_x,
  speed_y,
  place_x,
  place_y,
  target,
  mood,
  health,
  pose,
  skin,
  sparks,
  light,
  visible,
  sound,
  hud,
  picture,
  components
};

struct System {
  const char* name;
  std::array<Component, 2> reads;
  Component writes;
  bool on_main_thread = false;
};

/// In the order of a serial frame.
inline constexpr auto systems = std::to_array<System>({
    {"input", {hud, target}, steering, true},
    {"perceive", {place_x, place_y}, target},
    {"think", {target, health}, mood},
    {"plan", {mood, health}, target},
    {"steer x", {steering, target}, force_x},
    {"steer y", {steering, mood}, force_y},
    {"wind", {place_y, speed_x}, force_x},
    {"gravity", {place_x, speed_y}, force_y},
    {"accelerate x", {force_x, health}, speed_x},
    {"accelerate y", {force_y, health}, speed_y},
    {"move x", {speed_x, force_x}, place_x},
    {"move y", {speed_y, force_y}, place_y},
    {"collide x", {place_x, place_y}, speed_x},
    {"collide y", {place_x, place_y}, speed_y},
    {"scripts", {target, steering}, mood, true},
    {"sample clips", {target, steering}, pose},
    {"blend clips", {mood, target}, pose},
    {"damage", {speed_x, speed_y}, health},
    {"heal", {mood, target}, health},
    {"place feet", {place_x, place_y}, pose},
    {"skin", {pose, mood}, skin},
    {"cloth", {pose, speed_x}, skin},
    {"emit", {force_x, force_y}, sparks},
    {"drift", {speed_x, speed_y}, sparks},
    {"fade", {health, mood}, sparks},
    {"move lights", {place_x, place_y}, light},
    {"flicker", {sparks, mood}, light},
    {"cull", {place_x, place_y}, visible},
    {"choose detail", {place_x, target}, visible},
    {"occlude", {place_y, pose}, visible},
    {"footsteps", {speed_x, speed_y}, sound},
    {"voices", {mood, health}, sound},
    {"mix", {place_x, place_y}, sound},
    {"lay out", {health, mood}, hud, true},
    {"subtitles", {sound, target}, hud},
    {"shadows", {visible, pose}, light},
    {"upload", {skin, visible}, picture, true},
    {"draw", {light, sparks}, picture, true},
    {"draw hud", {hud, health}, picture, true},
    {"remember", {place_x, sound}, target},
});
static_assert(systems.size() == 40);

class World {
 public:
  explicit World(std::size_t entities = 200'000) {
    for (std::size_t c = 0; c != data_.size(); ++c) {
      for (std::size_t i = 0; i != entities; ++i)
        data_[c].push_back(static_cast<float>((i * 31 + c * 17) % 101) / 101);
    }
  }

  /// Stands for a system's real work, and keeps the numbers bounded. Never inlined, so that every
  /// caller gets the same bits.
  [[gnu::noinline]] void run(const System& system) {
    const std::vector<float>& a = data_[system.reads[0]];
    const std::vector<float>& b = data_[system.reads[1]];
    std::vector<float>& out = data_[system.writes];
    for (std::size_t i = 0; i != out.size(); ++i)
      out[i] = (0.99F * out[i]) + ((a[i] - b[i] + 0.25F) / (1 + std::abs(a[i]) + std::abs(b[i])));
  }

  bool operator==(const World&) const = default;

 private:
  std::array<std::vector<float>, components> data_;
};

}  // namespace frames
