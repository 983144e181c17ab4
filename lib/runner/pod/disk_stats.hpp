#pragma once

#include <atomic>
#include <map>

#include "common/link/messages.hpp"

namespace interlink::runner {

/// A volume or a writable layer.
struct storage_place {
  std::string name;  // of the volume or the container
  std::string directory;
  bool is_layer = false;
  bool in_memory = false;
  std::int64_t uncounted = 0;  // bytes that are the image's
};

/// Measures directories off the loop, and keeps the figures.
class disk_stats {
 public:
  /// The pause after a measurement is this many times as long as it took, so that many files cost a bounded share of a
  /// CPU.
  static constexpr int pause_factor = 50;

  /// Replaces all figures. One call at a time.
  task<> measure(std::vector<storage_place> places);
  /// Makes a measurement that is under way return at once, as will all later ones, without figures.
  void stop() { is_stopped_ = true; }

  /// Nothing if the last measurement did not have the place, or could not read it.
  [[nodiscard]] std::optional<link::disk_usage> find(const storage_place& place) const;
  /// When the last measurement's pause is over, if that is to last at least `min_pause`.
  [[nodiscard]] instant next_due(duration min_pause) const {
    return ended_ + std::max<duration>(min_pause, took_ * pause_factor);
  }

 private:
  std::map<std::string, link::disk_usage> by_directory_;
  instant ended_;
  duration took_{};
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace interlink::runner
