#include "agent/node_cache.hpp"

namespace interlink::agent {
namespace {

std::string name_of(const field& node) { return node["metadata"]["name"].required_text(); }

}  // namespace

k8s_client::watcher node_cache::own_node_watcher() {
  const auto on_list_end = [this](bool /*has_skipped*/) {
    has_listed_own_node_ = true;
    on_change_();
  };
  const auto on_object = [this](const field& node, bool /*is_listed*/) {
    own_ = read_own_node(node);
    on_change_();
  };
  return {.resource = "nodes",
          .on_list_begin = [] {},
          .on_list_end = on_list_end,
          .on_object = on_object,
          .on_deletion = [](const field& /*node*/) {}};
}

k8s_client::watcher node_cache::pool_watcher() {
  const auto on_list_begin = [this] {
    for (const auto& [name, unused] : pools_) unlisted_.insert(name);
    for (const auto& [name, unused] : unreadable_) unlisted_.insert(name);
  };
  return {.resource = "nodes",
          .on_list_begin = on_list_begin,
          .on_list_end = [this](bool has_skipped) { end_pool_list(has_skipped); },
          .on_object = [this](const field& node, bool /*is_listed*/) { take_pool(node); },
          .on_deletion = [this](const field& node) { forget_pool(name_of(node)); },
          .label_selector = cat(packet_link::pool_label, "=true")};
}

void node_cache::take_pool(const field& node) {
  const auto name = name_of(node);
  unlisted_.erase(name);
  if (auto found = read_pool(node)) {
    unreadable_.erase(name);
    pools_[name] = std::move(*found);
  } else {
    unreadable_[name] = found.error().message;
  }
  on_change_();
}

void node_cache::forget_pool(const std::string& name) {
  pools_.erase(name);
  unreadable_.erase(name);
  on_change_();
}

void node_cache::end_pool_list(bool has_skipped) {
  const auto missing = std::exchange(unlisted_, {});
  if (!has_skipped) {
    for (const auto& name : missing) forget_pool(name);
  }
  has_listed_pools_ = true;
  on_change_();
}

}  // namespace interlink::agent
