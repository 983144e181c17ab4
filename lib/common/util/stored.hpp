#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <boost/describe/enum_from_string.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <optional>

#include "common/util/json.hpp"
#include "common/util/shared_text.hpp"
#include "common/util/stored_key.hpp"

/// JSON for structs that are stored or sent between the two programs.
///
/// Member and enumerator names are the format, so a member that is renamed needs a `stored::key`. A member that is
/// zero, false or empty is left out and reads back as such, and unknown members are skipped: adding a member needs no
/// new format version.
namespace interlink::stored {

template <class T>
using members_of = boost::describe::describe_members<T, boost::describe::mod_public>;

template <class T>
concept is_optional = requires(T value) { value.has_value(); };

template <class T>
concept is_text = std::is_same_v<T, std::string> || std::is_same_v<T, shared_text>;

template <class T>
concept is_map = requires { typename T::mapped_type; };

/// The JSON key of one of T's members.
template <class T>
constexpr std::string_view key_of(std::string_view member) {
  if constexpr (requires { T::stored_keys; }) {
    for (const key& each : T::stored_keys) {
      if (each.member == member) return each.stored_as;
    }
  }
  return member;
}

template <class T>
bool is_blank(const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    return value == T{};
  } else if constexpr (is_optional<T>) {
    return !value.has_value();
  } else if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else {
    return false;
  }
}

template <class T>
void write(std::string& out, const T& value) {
  [[maybe_unused]] const auto next = [&out](char opening) {
    if (out.back() != opening) out += ',';
  };
  if constexpr (std::is_same_v<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    out += std::to_string(value);
  } else if constexpr (std::is_enum_v<T>) {
    out += json_string(boost::describe::enum_to_string(value, ""));
  } else if constexpr (is_text<T>) {
    out += json_string(value);
  } else if constexpr (is_optional<T>) {
    if (value) write(out, *value);
  } else if constexpr (is_map<T>) {
    out += '{';
    for (const auto& [key, item] : value) {
      next('{');
      write(out.append(json_string(key)).append(":"), item);
    }
    out += '}';
  } else if constexpr (requires { value.begin(); }) {
    out += '[';
    for (const auto& item : value) {
      next('[');
      write(out, item);
    }
    out += ']';
  } else {
    out += '{';
    boost::mp11::mp_for_each<members_of<T>>([&](auto member) {
      if (is_blank(value.*member.pointer)) return;
      next('{');
      write(out.append("\"").append(key_of<T>(member.name)).append("\":"), value.*member.pointer);
    });
    out += '}';
  }
}

/// Throws if `in` has the wrong shape.
template <class T>
void read(const json::value& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = in.as_bool();
  } else if constexpr (std::is_integral_v<T>) {
    value = in.to_number<T>();
  } else if constexpr (std::is_enum_v<T>) {
    if (!boost::describe::enum_from_string(in.as_string().c_str(), value)) throw validation_error("unknown enumerator");
  } else if constexpr (is_text<T>) {
    value = std::string_view(in.as_string());
  } else if constexpr (is_optional<T>) {
    read(in, value.emplace());
  } else if constexpr (is_map<T>) {
    for (const auto& member : in.as_object()) read(member.value(), value[member.key()]);
  } else if constexpr (requires { value.begin(); }) {
    value.reserve(in.as_array().size());
    for (const auto& item : in.as_array()) read(item, value.emplace_back());
  } else {
    const auto& object = in.as_object();
    boost::mp11::mp_for_each<members_of<T>>([&](auto member) {
      if (const auto* found = object.if_contains(key_of<T>(member.name))) {
        read(*found, value.*member.pointer);
      } else {
        value.*member.pointer = {};
      }
    });
  }
}

template <class T>
std::string encode(const T& value) {
  std::string out;
  write(out, value);
  return out;
}

template <class T>
result<T> decode(std::string_view text) {
  const auto document = parse_json(text);
  if (!document) return std::unexpected(document.error());
  try {
    T value{};
    read(*document, value);
    return value;
  } catch (const std::exception&) {
    return fail("a member has the wrong type", fault::malformed);
  }
}

/// Reads the version alone from a document whose other members may be unknown.
struct versioned {
  int version = 0;
};
BOOST_DESCRIBE_STRUCT(versioned, (), (version))

/// Fails with `fault::newer_format` if the member `version` is later than `newest`, whatever shape the rest has.
template <class T>
result<T> decode_versioned(std::string_view text, int newest) {
  auto value = decode<T>(text);
  const int version = value ? value->version : decode<versioned>(text).value_or(versioned{}).version;
  if (version > newest)
    return fail(cat("it has format ", version, ", and this release reads format ", newest), fault::newer_format);
  return value;
}

}  // namespace interlink::stored
