#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <csignal>

#include "runner/shim/memory.hpp"

using namespace interlink;

TEST_CASE("a process's memory counts whole though a child that shares it is missed") {
  const std::string held(64 << 20, 'x');
  const auto alone = shim::memory_held_by({getpid()}, shim::page_count::proportional).anonymous;
  const int child = fork();
  if (child == 0) _exit(pause());
  REQUIRE(child > 0);
  const auto beside_the_child = shim::memory_held_by({getpid()}, shim::page_count::proportional).anonymous;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  CHECK(beside_the_child >= alone - (std::ssize(held) / 4));
}
