#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

namespace interlink {

/// Text that takes one pointer, and is interned: stored once however many hold it. It is for the members of a pod that
/// are mostly empty or alike, since there may be 100,000 pods. Any thread may use it.
class shared_text {
 public:
  shared_text() = default;
  template <class Text>
    requires(!std::same_as<Text, shared_text> && std::convertible_to<const Text&, std::string_view>)
  shared_text(const Text& text) : interned_(intern(text)) {}  // NOLINT(google-explicit-constructor)
  shared_text(const shared_text& other) : interned_(intern(other.str())) {}
  shared_text(shared_text&& other) noexcept : interned_(std::exchange(other.interned_, nullptr)) {}
  shared_text& operator=(shared_text other) noexcept {
    std::swap(interned_, other.interned_);
    return *this;
  }
  ~shared_text() { release(interned_); }

  [[nodiscard]] const std::string& str() const;
  [[nodiscard]] bool empty() const { return interned_ == nullptr; }
  operator const std::string&() const { return str(); }  // NOLINT(google-explicit-constructor)
  operator std::string_view() const { return str(); }    // NOLINT(google-explicit-constructor)

  bool operator==(const shared_text&) const = default;
  bool operator==(const std::convertible_to<std::string_view> auto& text) const {
    return str() == std::string_view(text);
  }

 private:
  static const std::string* intern(std::string_view text);
  static void release(const std::string* kept);

  const std::string* interned_ = nullptr;
};

}  // namespace interlink
