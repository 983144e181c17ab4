#pragma once

#include <array>
#include <string_view>

namespace interlink::config {

/// A kind of processor for which the runner is built.
struct architecture {
  std::string_view name;  // as uname has it, and HTCondor's Arch but for the case
  std::string_view kubernetes_name;
};

inline constexpr std::array architectures{architecture{"x86_64", "amd64"}, architecture{"aarch64", "arm64"}};

#if defined(__aarch64__)
inline constexpr architecture own_architecture = architectures[1];
#else
inline constexpr architecture own_architecture = architectures[0];
#endif

/// By either name. Null if there is none.
constexpr const architecture* find_architecture(std::string_view name) {
  for (const auto& each : architectures) {
    if (each.name == name || each.kubernetes_name == name) return &each;
  }
  return nullptr;
}

}  // namespace interlink::config
