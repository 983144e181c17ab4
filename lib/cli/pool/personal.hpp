#pragma once

#include <memory>

#include "common/io/loop.hpp"
#include "common/util/result.hpp"

namespace interlink::pool {

/// A one-machine HTCondor pool on loopback, run by and for the current user. It ends with this process.
class personal {
 public:
  /// Returns once the pool takes jobs. `directory` keeps the queue, so jobs carry on after the next start.
  static task<result<std::unique_ptr<personal>>> start(std::string directory);
  ~personal();

  /// For CONDOR_CONFIG.
  [[nodiscard]] std::string config_file() const;
  task<> stop();

 private:
  struct state;
  explicit personal(std::unique_ptr<state> started);
  std::unique_ptr<state> state_;
};

}  // namespace interlink::pool
