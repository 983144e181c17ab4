#include "node/inventory.hpp"

namespace interlink::node {
namespace {

template <class Range>
std::string text_list(const Range& items) {
  strings quoted;
  for (const auto& item : items) quoted.push_back(json_string(item));
  return cat("[", join(quoted, ","), "]");
}

std::string total_and_free(std::int64_t total, std::int64_t free, bool detailed) {
  return cat(R"({"total":)", total, detailed ? cat(R"(,"free":)", free) : "", "}");
}

std::string resource_members(const plan::resources& total, const plan::resources& free, bool detailed) {
  return cat(R"("cpu":)", total_and_free(total.cpus, free.cpus, detailed),                             //
             R"(,"memoryMiB":)", total_and_free(total.memory_mib, free.memory_mib, detailed),          //
             R"(,"diskMiB":)", total_and_free(total.disk_kib / 1024, free.disk_kib / 1024, detailed),  //
             detailed ? cat(R"(,"gpu":)", total_and_free(total.gpus, free.gpus, true)) : "");
}

std::string gpu_list(const std::vector<config::gpu_model>& models) {
  json::array list;
  for (const auto& each : models) {
    json::object item{{"vendor", each.vendor}};
    if (!each.model.empty()) item["model"] = each.model;
    if (!each.interface.empty()) item["interface"] = each.interface;
    if (each.memory_mib > 0) item["memoryMiB"] = each.memory_mib;
    list.emplace_back(std::move(item));
  }
  return to_text(list);
}

std::string equipment_members(const machine& host) {
  strings adapters;
  for (const auto& each : host.adapters) {
    adapters.push_back(cat(json_string(each.resource), ":", total_and_free(each.total, each.free, true)));
  }
  const auto& fitted = *host.fitted;
  return cat(R"(,"gpuModels":)", gpu_list(fitted.gpus), R"(,"storageClasses":)", text_list(fitted.storage_classes),
             R"(,"interconnect":{"fabric":)", json_string(fitted.fabric), R"(,"families":)",
             text_list(fitted.hca_families), R"(,"resources":{)", join(adapters, ","), "}}");
}

}  // namespace

inventory_writer::inventory_writer(const snapshot& pool)
    : pool_(&pool), next_(pool.machines.begin()), text_(R"({"nodes":[)") {
  // Growing by copying would be the one long step.
  text_.reserve(512 * (pool.machines.size() + 1));
}

bool inventory_writer::advance(std::size_t machines) {
  for (; machines > 0 && next_ != pool_->machines.end(); --machines, ++next_) {
    const auto& [name, host] = *next_;
    text_ += cat(next_ == pool_->machines.begin() ? "" : ",", R"({"name":)", json_string(name), ",",
                 resource_members(host.total, host.free, pool_->detailed),
                 pool_->detailed ? equipment_members(host) : "", "}");
    storage_classes_.insert(host.fitted->storage_classes.begin(), host.fitted->storage_classes.end());
  }
  return next_ != pool_->machines.end();
}

std::string inventory_writer::finish(std::string_view problem) {
  strings devices;
  for (const auto& [resource, total] : pool_->total.devices) {
    const auto free = pool_->free.devices.find(resource);
    const auto left = free != pool_->free.devices.end() ? free->second : 0;
    devices.push_back(cat(json_string(resource), ":", total_and_free(total, left, true)));
  }
  text_ += cat(R"(],"cluster":{"nodes":)", pool_->machines.size(), ",",
               resource_members(pool_->total.amounts, pool_->free.amounts, pool_->detailed), R"(,"accelerators":{)",
               join(devices, ","), R"(},"storageClasses":)", text_list(storage_classes_), "}",
               problem.empty() ? "" : cat(R"(,"warning":)", json_string(problem)), "}");
  return std::move(text_);
}

}  // namespace interlink::node
