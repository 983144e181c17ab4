#include "runner/image_config.hpp"

#include <csignal>
#include <cstring>

#include "base/json.hpp"

namespace interlink::runner {
namespace {

std::uint64_t little_endian(std::string_view bytes, std::size_t at) {
  std::uint64_t value = 0;
  for (std::size_t index = 0; index < 8 && at + 8 <= bytes.size(); ++index)
    value |= std::uint64_t{static_cast<unsigned char>(bytes[at + index])} << (8 * index);
  return value;
}

image_config from_oci(std::string_view text) {
  const auto document = parse_json(text);
  if (!document) return {};
  return reading([&] {
           const field oci(*document, "");
           image_config found{oci["WorkingDir"].text(), oci["StopSignal"].text(), ""};
           for (const auto& variable : oci["Env"].texts()) {
             if (variable.starts_with("HOME=")) found.home = variable.substr(5);
           }
           return found;
         })
      .value_or(image_config{});
}

/// The words of `NAME='"a" "b"'` at the start of `script`, which is left after it.
std::optional<strings> take_assignment(std::string_view& script, std::string_view name) {
  if (!script.starts_with(cat(name, "="))) return std::nullopt;
  script.remove_prefix(name.size() + 1);
  // The value may span lines. It ends at the first line end that leaves no quotation open.
  for (auto end = script.find('\n'); end < 1 << 17; end = script.find('\n', end + 1)) {
    const auto value = shell_words(script.substr(0, end));
    if (!value) continue;
    script.remove_prefix(end + 1);
    return shell_words(value->empty() ? "" : value->front());
  }
  return std::nullopt;
}

}  // namespace

image_config read_sif_config(const journal::source& read) {
  // Offsets in SIF's header, and in each of its descriptors.
  constexpr std::size_t magic_at = 32;
  constexpr std::size_t count_at = 88;
  constexpr std::size_t table_at = 96;
  constexpr std::size_t descriptor_size = 585;
  constexpr std::size_t offset_at = 17;
  constexpr std::size_t size_at = 25;
  constexpr std::size_t name_at = 73;

  const auto header = read(0, 128);
  if (header.size() < 128 || header.substr(magic_at, 9) != "SIF_MAGIC") return {};
  const auto table = read(little_endian(header, table_at),
                          std::min<std::uint64_t>(little_endian(header, count_at), 256) * descriptor_size);
  for (std::size_t at = 0; at + descriptor_size <= table.size(); at += descriptor_size) {
    if (!std::string_view(table).substr(at + name_at).starts_with("oci-config.json")) continue;
    return from_oci(read(little_endian(table, at + offset_at),
                         std::min<std::uint64_t>(little_endian(table, at + size_at), 1 << 20)));
  }
  return {};
}

strings resolve_command(const strings& command, const strings& args, std::string_view runscript) {
  auto words = command;
  auto rest = args;
  if (command.empty() && !runscript.empty()) {
    take_until(runscript, '\n');
    const auto entrypoint = take_assignment(runscript, "OCI_ENTRYPOINT");
    words = entrypoint.value_or(strings{runscript_path});
    if (entrypoint && args.empty()) rest = take_assignment(runscript, "OCI_CMD").value_or(strings{});
  }
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

int signal_number(std::string_view name) {
  if (name.starts_with("SIG")) name.remove_prefix(3);
  for (int number = 1; number <= SIGRTMAX; ++number) {
    const char* known = sigabbrev_np(number);
    if (name == cat(number) || (known != nullptr && name == known) || name == cat("RTMIN+", number - SIGRTMIN))
      return number;
  }
  return SIGTERM;
}

}  // namespace interlink::runner
