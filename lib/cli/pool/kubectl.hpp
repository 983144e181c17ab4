#pragma once

#include "common/io/loop.hpp"
#include "common/util/json.hpp"

namespace interlink::pool {

/// Runs kubectl in one namespace. Objects go through its stdin, so none shows in a command line.
class kubectl {
 public:
  /// An empty `namespace_name` leaves the choice to kubectl's context.
  explicit kubectl(std::string namespace_name) : namespace_name_(std::move(namespace_name)) {}

  /// Null if there is no such object; `fault::not_found` if the cluster has no such kind.
  [[nodiscard]] task<result<json::value>> get(std::string reference) const;
  [[nodiscard]] task<result<std::string>> list_pods(std::string selector, std::string format) const;
  /// These three give the object as the cluster then has it.
  [[nodiscard]] task<result<json::value>> apply(const json::value& object) const;
  [[nodiscard]] task<result<json::value>> create(const json::value& object) const;
  [[nodiscard]] task<result<json::value>> set_owners(std::string reference, json::array owners) const;
  /// What `apply` would give, with nothing stored.
  [[nodiscard]] task<result<json::value>> apply_dry_run(const json::value& object) const;
  /// The command's stdout.
  [[nodiscard]] task<result<std::string>> exec(const std::string& pod, const std::string& container,
                                               const strings& command) const;
  /// Succeeds if the cluster would create the object, were its name free.
  [[nodiscard]] task<result<>> validate(json::value object) const;
  /// Returns once the object and its pods have gone.
  [[nodiscard]] task<result<>> remove(std::string reference) const;

 private:
  [[nodiscard]] task<result<std::string>> run(strings arguments, std::string input, duration limit = 60s) const;
  [[nodiscard]] task<result<json::value>> run_for_object(strings arguments, std::string input) const;

  std::string namespace_name_;
};

}  // namespace interlink::pool
