#include "cli/serve/exit_watchdog.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

namespace {

int exit_code_of_fork(void (*body)()) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace

TEST_CASE("the watchdog ends a process that blocks, and none that finishes") {
  CHECK(exit_code_of_fork([] {
          const interlink::daemon::exit_watchdog watchdog(1ms, 7, "the test's watchdog has fired");
          sleep(60);
        }) == 7);
  CHECK(exit_code_of_fork([] { const interlink::daemon::exit_watchdog watchdog(60s, 7, ""); }) == 0);
}
