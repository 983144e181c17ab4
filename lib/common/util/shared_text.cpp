#include "common/util/shared_text.hpp"

#include <map>
#include <mutex>

namespace interlink {
namespace {

struct text_table {
  std::mutex lock;
  std::map<std::string, std::size_t, std::less<>> holders;
};

/// Never destroyed, since a text may be held until the process exits.
text_table& all_texts() {
  static auto* const table = new text_table;
  return *table;
}

}  // namespace

const std::string& shared_text::str() const {
  static const std::string nothing;
  return interned_ != nullptr ? *interned_ : nothing;
}

const std::string* shared_text::intern(std::string_view text) {
  if (text.empty()) return nullptr;
  auto& [lock, holders] = all_texts();
  const std::scoped_lock guard(lock);
  auto found = holders.find(text);
  if (found == holders.end()) found = holders.emplace(text, 0).first;
  ++found->second;
  return &found->first;
}

void shared_text::release(const std::string* kept) {
  if (kept == nullptr) return;
  auto& [lock, holders] = all_texts();
  const std::scoped_lock guard(lock);
  const auto found = holders.find(*kept);
  if (--found->second == 0) holders.erase(found);
}

}  // namespace interlink
