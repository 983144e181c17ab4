#pragma once

#include "common/io/loop.hpp"

/// Runs the loop until `holds`. False if that has not come in a time that no working code takes.
inline bool run_loop_until(const std::function<bool()>& holds) {
  using namespace interlink;
  const auto deadline = steady_now() + 30s;
  while (!holds()) {
    if (steady_now() > deadline) return false;
    io::run(io::sleep_for(2ms));
  }
  return true;
}
