#pragma once

#include <functional>
#include <optional>

#include "common/util/json.hpp"

namespace interlink::condor {

/// One ClassAd from a tool's JSON, valid during the call that hands it over. Names match in any case, and an
/// attribute that is missing, of another type or an unevaluated expression reads as absent.
class ad {
 public:
  explicit ad(const json::object& attributes) : attributes_(&attributes) {}

  [[nodiscard]] const json::value* find(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name) const;
  /// Reals are cut to whole numbers.
  [[nodiscard]] std::optional<std::int64_t> number(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;

 private:
  const json::object* attributes_;
};

using ad_sink = std::function<void(const ad&)>;

/// Reads the `-json` output of HTCondor's tools as it arrives, holding one ad at a time.
class ad_reader {
 public:
  explicit ad_reader(ad_sink sink) : sink_(std::move(sink)) {}

  void feed(std::string_view bytes);
  /// Whether the output was a whole list of ads. No output at all is an empty list.
  [[nodiscard]] bool complete() const { return !broken_ && depth_ == 0; }

 private:
  void finish_ad();

  ad_sink sink_;
  std::string current_;
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool broken_ = false;
};

}  // namespace interlink::condor
