#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/util/result.hpp"

namespace interlink::io {

/// How often the limit of this name has refused something. The reference stays valid.
std::uint64_t& limit_counter(std::string_view limit);

/// A bound on something that many holders share, such as namespaces or addresses.
///
/// A holder gets one more only while it has less than three times what is free. So one alone can have three quarters,
/// the next three quarters of the rest, and whoever has none gets the last.
class quota {
 public:
  static constexpr std::size_t unbounded = UINT32_MAX;
  struct bounds {
    std::size_t total = unbounded;
    std::size_t per_holder = unbounded;
  };
  /// Is given back when its last copy is dropped, which may be after the quota has gone.
  using permit = std::shared_ptr<void>;

  /// `name` labels the counter of refusals.
  quota(std::string_view name, bounds limits);

  /// Null if the holder has its share already.
  [[nodiscard]] permit take(const std::string& holder);

 private:
  struct usage {
    std::size_t total = 0;
    std::map<std::string, std::size_t> by_holder;
  };

  bounds limits_;
  std::uint64_t* refusals_;
  std::shared_ptr<usage> used_ = std::make_shared<usage>();
};

/// The pod on whose behalf something is held.
struct quota_owner {
  std::string namespace_name;
  std::string pod_uid;
};

/// A bound that namespaces share as above, and of which each pod can have a fixed number.
class pod_quota {
 public:
  /// Refusals are counted as NAME and NAME_per_pod. `noun` is the plural noun for their message.
  pod_quota(std::string_view name, std::string_view noun, std::size_t total, std::size_t per_pod);

  /// Fails with `fault::over_quota`.
  [[nodiscard]] result<quota::permit> take(const quota_owner& owner);

 private:
  std::string noun_;
  std::size_t per_pod_;
  quota by_namespace_;
  quota by_pod_;
};

}  // namespace interlink::io
