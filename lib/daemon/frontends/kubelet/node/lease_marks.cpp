#include "daemon/frontends/kubelet/node/lease_marks.hpp"

#include <unordered_set>

#include "common/util/stored.hpp"

namespace interlink::kubelet {
namespace {

std::string hash_of_uid(std::string_view uid) { return to_hex(stable_hash(uid)); }

}  // namespace

result<> lease_marks::adopt(std::string_view annotation, instant now) {
  result<stored_marks> found = stored_marks{};
  if (!annotation.empty()) found = stored::decode_versioned<stored_marks>(annotation, stored_marks::newest_version);
  if (!found) return std::unexpected(found.error());

  by_hash_.clear();
  for (const auto& [instance, hashes] : found->pods) {
    const mark adopted{instance, now + min_life_of_adopted_mark};
    for (auto& hash : split(hashes, " ")) by_hash_.emplace(std::move(hash), adopted);
  }
  return {};
}

std::string lease_marks::annotation() const {
  if (empty()) return {};
  stored_marks all;
  for (const auto& [hash, each] : by_hash_) {
    auto& hashes = all.pods[each.instance.str()];
    if (!hashes.empty()) hashes += ' ';
    hashes += hash;
  }
  return stored::encode(all);
}

void lease_marks::add(std::string_view uid, shared_text instance) {
  by_hash_[hash_of_uid(uid)] = {.instance = std::move(instance)};
}

shared_text lease_marks::instance_of(std::string_view uid) const {
  if (empty()) return {};
  const auto found = by_hash_.find(hash_of_uid(uid));
  return found != by_hash_.end() ? found->second.instance : shared_text();
}

void lease_marks::retain(const strings& uids, instant now) {
  std::unordered_set<std::string> needed;
  for (const auto& uid : uids) needed.insert(hash_of_uid(uid));
  std::erase_if(by_hash_,
                [&](const auto& each) { return now >= each.second.kept_until && !needed.contains(each.first); });
}

void lease_marks::open() {
  ++term_;
  is_open_ = true;
}

void lease_marks::close() {
  ++term_;
  is_open_ = false;
  first_write_.reset();
}

void lease_marks::record_write(std::uint64_t term, std::uint64_t version) {
  if (is_open_ && term == term_ && !first_write_) first_write_ = version;
}

}  // namespace interlink::kubelet
