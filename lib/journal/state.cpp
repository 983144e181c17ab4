#include "journal/state.hpp"

#include <algorithm>

#include "base/stored.hpp"

namespace interlink::journal {
namespace {

constexpr std::string_view attribute_version = "1:";
/// The starter drops a chirp connection that sends a line of 5120 bytes.
constexpr std::size_t attribute_limit = 4900;

template <class T>
std::string to_word(const T& value) {
  return cat(attribute_version, to_base64(stored::encode(value)));
}

template <class T>
result<T> from_word(std::string_view word) {
  if (!word.starts_with(attribute_version)) return fail("the attribute has an unknown format");
  return stored::decode<T>(from_base64(word.substr(attribute_version.size())).value_or(""));
}

}  // namespace

bool has_begun(const snapshot& state) {
  return std::ranges::any_of(state.containers, [](const container_state& each) {
    return each.started != 0 || each.previous || (each.ended && !each.ended->interrupted);
  });
}

std::string encode(const snapshot& state) { return stored::encode(state); }

result<snapshot> decode(std::string_view text) { return stored::decode<snapshot>(text); }

std::string to_attribute(snapshot state) {
  const auto withhold = [&](auto& output) {
    state.abridged = state.abridged || !output.empty();
    output = std::string();
  };
  withhold(state.failure);
  for (auto& container : state.containers) {
    container.probes.output.clear();
    if (container.ended) withhold(container.ended->output);
    if (container.previous) withhold(container.previous->output);
  }
  auto word = to_word(state);
  return word.size() <= attribute_limit ? word : to_word(snapshot{.at = state.at, .abridged = true});
}

result<snapshot> from_attribute(std::string_view word) { return from_word<snapshot>(word); }

std::string kill_attribute(std::size_t container) { return cat("InterlinkKill", container); }

std::string to_attribute(const kill_order& order) { return to_word(order); }

result<kill_order> read_kill_order(std::string_view word) { return from_word<kill_order>(word); }

}  // namespace interlink::journal
