#pragma once

#include <unordered_map>

#include "daemon/k8s_client/watch.hpp"
#include "daemon/network/objects.hpp"

namespace interlink::network {

/// The objects of one resource, each in the compact form `T`, as a list and a watch bring them. A new list changes the
/// entries in place, so that only real changes are announced, and there is never a second copy. No IO.
template <class T>
class object_store {
 public:
  using pointer = std::shared_ptr<const T>;

  struct handlers {
    T (*read)(const field& object) = nullptr;
    /// What stands for an object that `read` refuses. Without it, such an object counts as absent.
    T (*read_instead)(const field& object) = nullptr;
    /// `before` is null for a new object, and `after` for one that has gone.
    std::function<void(const pointer& before, const pointer& after)> on_change;
    std::function<void()> on_first_list;
  };

  explicit object_store(handlers chosen) : handlers_(std::move(chosen)) {}
  object_store(const object_store&) = delete;
  object_store& operator=(const object_store&) = delete;

  /// What feeds the store, which must outlive it.
  k8s_client::watcher make_watcher(std::string api, std::string resource) {
    k8s_client::watcher listener{.resource = std::move(resource), .api = std::move(api)};
    listener.on_list_begin = [this] { ++list_number_; };
    listener.on_list_end = [this](bool has_skipped) { end_list(has_skipped); };
    listener.on_object = [this, resource = listener.resource](const field& object, bool /*is_listed*/) {
      const auto key = object_key(object);
      put(key, read(resource, object));
    };
    listener.on_deletion = [this](const field& object) { put(object_key(object), nullptr); };
    return listener;
  }

  [[nodiscard]] bool has_listed() const { return has_listed_; }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// By `object_key`. Null if there is none.
  [[nodiscard]] const pointer& find(const std::string& key) const {
    static const pointer none;
    const auto found = entries_.find(key);
    return found != entries_.end() ? found->second.value : none;
  }
  void for_each(const std::function<void(const pointer&)>& visit) const {
    for (const auto& [key, each] : entries_) visit(each.value);
  }

 private:
  struct entry {
    pointer value;
    std::uint64_t list_number = 0;  // of the last list that it was in, or that began before it came
  };

  [[nodiscard]] pointer read(std::string_view resource, const field& object) const {
    auto value = try_parse([&] { return handlers_.read(object); });
    if (value) return std::make_shared<const T>(std::move(*value));
    k8s_client::report_unreadable(resource, object, value.error().message);
    if (handlers_.read_instead == nullptr) return nullptr;
    return std::make_shared<const T>(handlers_.read_instead(object));
  }

  void put(const std::string& key, pointer after) {
    const auto before = find(key);
    if (before && after && *before == *after) after = before;
    if (after) {
      entries_.insert_or_assign(key, entry{after, list_number_});
    } else {
      entries_.erase(key);
    }
    if (before != after) handlers_.on_change(before, after);
  }

  void end_list(bool has_skipped) {
    strings gone;
    for (const auto& [key, each] : entries_) {
      if (each.list_number != list_number_ && !has_skipped) gone.push_back(key);
    }
    for (const auto& key : gone) put(key, nullptr);
    if (!std::exchange(has_listed_, true)) handlers_.on_first_list();
  }

  handlers handlers_;
  std::unordered_map<std::string, entry> entries_;
  std::uint64_t list_number_ = 0;
  bool has_listed_ = false;
};

}  // namespace interlink::network
