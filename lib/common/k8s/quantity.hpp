#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

namespace interlink::k8s {

inline constexpr std::int64_t kibibyte = 1024;
inline constexpr std::int64_t mebibyte = 1024 * kibibyte;
inline constexpr std::int64_t gibibyte = 1024 * mebibyte;

/// A non-negative Kubernetes resource amount, exact to the billionth, so that sums are rounded only once.
class quantity {
 public:
  constexpr quantity() = default;
  static constexpr quantity of(std::int64_t whole) { return quantity(whole * billion); }
  /// Takes the whole grammar: signs, decimals, SI and binary suffixes, exponents. As in Kubernetes, finer
  /// amounts round up to a billionth and larger ones are capped at 2^63-1. Nothing if malformed or negative.
  static std::optional<quantity> parse(std::string_view text);

  /// How many `unit`s hold this amount.
  [[nodiscard]] std::int64_t ceil(std::int64_t unit = 1) const;
  /// How many whole `unit`s this amount holds.
  [[nodiscard]] std::int64_t floor(std::int64_t unit = 1) const;

  /// Rounded up, for amounts below 2^53.
  [[nodiscard]] std::int64_t thousandths() const {
    return static_cast<std::int64_t>((billionths_ + 999'999) / 1'000'000);
  }

  friend quantity operator+(quantity left, quantity right);
  auto operator<=>(const quantity&) const = default;

 private:
  using wide = __int128_t;
  static constexpr wide billion = 1'000'000'000;
  static constexpr wide largest = INT64_MAX * billion;

  constexpr explicit quantity(wide billionths) : billionths_(billionths < largest ? billionths : largest) {}

  wide billionths_ = 0;
};

}  // namespace interlink::k8s
