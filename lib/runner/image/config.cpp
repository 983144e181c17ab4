#include "runner/image/config.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "common/util/json.hpp"

namespace interlink::image {
namespace {

std::uint64_t little_endian(std::string_view bytes, std::size_t at, std::size_t size = 8) {
  std::uint64_t value = 0;
  for (std::size_t index = 0; index < size && at + size <= bytes.size(); ++index)
    value |= std::uint64_t{static_cast<unsigned char>(bytes[at + index])} << (8 * index);
  return value;
}

void read_sif_descriptor(std::string_view descriptor, const byte_source& read, sif_contents& found) {
  constexpr std::size_t offset_at = 17;
  constexpr std::size_t size_at = 25;
  constexpr std::size_t name_at = 73;
  constexpr std::size_t file_system_at = 201;
  constexpr std::size_t partition_kind_at = 205;
  constexpr std::uint64_t partition = 0x4004;
  constexpr std::uint64_t squashfs = 1;
  constexpr std::uint64_t primary = 2;

  const auto offset = little_endian(descriptor, offset_at);
  const bool is_root =
      little_endian(descriptor, 0, 4) == partition && little_endian(descriptor, partition_kind_at, 4) == primary;
  if (is_root && little_endian(descriptor, file_system_at, 4) == squashfs) found.squashfs_offset = offset;
  if (!descriptor.substr(name_at).starts_with("oci-config.json")) return;
  const auto size = std::min<std::uint64_t>(little_endian(descriptor, size_at), 1 << 20);
  if (auto settings = read_config(read(offset, size))) found.settings = std::move(*settings);
}

bool skip(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

/// Reads up to and past the closing quotation mark, and leaves the escapes in.
std::optional<std::string_view> take_double_quoted(std::string_view& text) {
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] != '"') continue;
    const auto inside = text.substr(0, at);
    text.remove_prefix(at + 1);
    return inside;
  }
  return std::nullopt;
}

/// The right side of `export NAME=`: "VALUE", "${NAME:-"VALUE"}" or "${NAME:-}".
std::optional<std::string_view> take_value(std::string_view& text, std::string_view name) {
  if (!skip(text, "\"")) return std::nullopt;
  if (!skip(text, cat("${", name, ":-"))) return take_double_quoted(text);
  const auto value = skip(text, "\"") ? take_double_quoted(text) : std::string_view();
  if (!skip(text, "}\"")) return std::nullopt;
  return value;
}

/// Nothing unless a backslash stands before each character that a shell would act on, and before no other.
std::optional<std::string> without_shell_escapes(std::string_view text) {
  constexpr std::string_view special = "\\\"`$";
  std::string value;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_escaped = text[at] == '\\' && at + 1 < text.size();
    if (is_escaped) ++at;
    if (special.contains(text[at]) != is_escaped) return std::nullopt;
    value += text[at];
  }
  return value;
}

/// Before 1.5, Apptainer put Go's escapes on top of the shell's. They are JSON's, but for some control characters.
std::optional<std::string> without_go_escapes(std::string_view text) {
  const auto parsed = parse_json(cat("\"", text, "\""));
  if (!parsed || !parsed->is_string()) return std::nullopt;
  return without_shell_escapes(parsed->get_string());
}

std::optional<strings> read_exports(std::string_view script, std::optional<std::string> (*unescape)(std::string_view)) {
  strings env;
  if (script.starts_with("#!")) take_until(script, '\n');
  while (!trim(script).empty()) {
    if (!skip(script, "export ")) return std::nullopt;
    const auto name = take_until(script, '=');
    const auto value = take_value(script, name).and_then(unescape);
    if (!is_word(name, "_") || !value || !skip(script, "\n")) return std::nullopt;
    env.push_back(cat(name, "=", *value));
  }
  return env;
}

bool suits_a_shell(std::string_view name, std::string_view value) {
  constexpr std::array special{"EUID", "GID", "IFS", "OPTIND", "PPID", "PWD", "UID"};
  const bool is_identifier = is_word(name, "_") && !to_number(name.substr(0, 1));
  const bool is_the_runtimes = name.starts_with("APPTAINER_") || name.starts_with("SINGULARITY_");
  return is_identifier && !is_the_runtimes && !std::ranges::contains(special, name) && !has_control_characters(value) &&
         !value.contains('\\') && !value.contains('\'');
}

}  // namespace

result<config> read_config(std::string_view text) {
  return parse_json(text).and_then([](const json::value& document) {
    return try_parse([&] {
      const field whole(document, "");
      const auto oci = whole["config"] ? whole["config"] : whole;
      return config{.entrypoint = oci["Entrypoint"].texts(),
                    .cmd = oci["Cmd"].texts(),
                    .env = oci["Env"].texts(),
                    .user = oci["User"].text(),
                    .working_dir = oci["WorkingDir"].text(),
                    .stop_signal = oci["StopSignal"].text()};
    });
  });
}

std::optional<sif_contents> read_sif(const byte_source& read) {
  constexpr std::size_t header_size = 128;
  constexpr std::size_t magic_at = 32;
  constexpr std::size_t count_at = 88;
  constexpr std::size_t table_at = 96;
  constexpr std::size_t descriptor_size = 585;

  const auto header = read(0, header_size);
  if (header.starts_with("hsqs")) return sif_contents{.squashfs_offset = 0};
  if (header.size() < header_size || header.substr(magic_at, 9) != "SIF_MAGIC") return std::nullopt;
  const auto count = std::min<std::uint64_t>(little_endian(header, count_at), 256);
  const auto table = read(little_endian(header, table_at), count * descriptor_size);
  sif_contents found;
  for (std::size_t at = 0; at + descriptor_size <= table.size(); at += descriptor_size)
    read_sif_descriptor(std::string_view(table).substr(at, descriptor_size), read, found);
  return found;
}

std::optional<strings> read_variables_script(std::string_view script) {
  if (auto env = read_exports(script, without_go_escapes)) return env;
  return read_exports(script, without_shell_escapes);
}

std::string write_variables_script(const strings& env) {
  std::string script;
  for (std::string_view value : env) {
    const auto name = take_until(value, '=');
    if (suits_a_shell(name, value)) script += cat("export ", name, "='", value, "'\n");
  }
  return script;
}

int signal_number(std::string_view name) {
  if (name.starts_with("SIG")) name.remove_prefix(3);
  for (int number = 1; number <= SIGRTMAX; ++number) {
    const char* known = sigabbrev_np(number);
    const bool has_that_name = known != nullptr && name == known;
    if (has_that_name || name == cat(number) || name == cat("RTMIN+", number - SIGRTMIN)) return number;
  }
  return SIGTERM;
}

}  // namespace interlink::image
