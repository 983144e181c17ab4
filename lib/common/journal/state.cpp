#include "common/journal/state.hpp"

#include <algorithm>

#include "common/util/stored.hpp"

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

void migrate_ending(termination& end) {
  if (end.message.starts_with("killed because")) end.stopped_for = failed_check::probe;
  if (end.message.starts_with("the postStart hook failed")) end.stopped_for = failed_check::post_start;
}

}  // namespace

snapshot migrate(snapshot state) {
  if (state.version >= snapshot_version) return state;
  state.version = snapshot_version;
  for (auto& each : state.containers) {
    each.pulling = each.message.starts_with("fetching the image") || each.message.starts_with("unpacking the image");
    each.backs_off = each.reason == "CrashLoopBackOff" && !each.message.starts_with("back-off 0s");
    if (each.ended) migrate_ending(*each.ended);
    if (each.previous) migrate_ending(*each.previous);
  }
  return state;
}

bool has_begun(const snapshot& state) {
  return std::ranges::any_of(state.containers, [](const container_state& each) {
    return each.started != 0 || each.previous || (each.ended && !each.ended->interrupted);
  });
}

std::string encode(const snapshot& state) { return stored::encode(state); }

result<snapshot> decode(std::string_view text) { return stored::decode<snapshot>(text).transform(migrate); }

std::string to_attribute(snapshot state) {
  const auto withhold = [&](auto& output) {
    state.abridged = state.abridged || !output.empty();
    output = std::string();
  };
  withhold(state.failure);
  for (auto& container : state.containers) {
    container.probes.output.clear();
    container.probes.warning = {};
    if (container.ended) withhold(container.ended->output);
    if (container.previous) withhold(container.previous->output);
  }
  auto word = to_word(state);
  if (word.size() > attribute_limit) {
    for (auto& container : state.containers) withhold(container.image_id);
    word = to_word(state);
  }
  return word.size() <= attribute_limit ? word : to_word(snapshot{.at = state.at, .abridged = true});
}

result<snapshot> from_attribute(std::string_view word) { return from_word<snapshot>(word).transform(migrate); }

std::string kill_attribute(std::size_t container) { return cat("InterlinkKill", container); }

std::string to_attribute(const kill_request& request) { return to_word(request); }

result<kill_request> read_kill_request(std::string_view word) { return from_word<kill_request>(word); }

}  // namespace interlink::journal
