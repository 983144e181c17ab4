#include "daemon/htcondor/capacity/script.hpp"

#include "common/io/child.hpp"

namespace interlink::node {

task<result<report>> run_resource_script(std::string script, strings environment) {
  const os::command shell{.arguments = {"/bin/sh", "-c", std::move(script)}, .environment = std::move(environment)};
  const os::run_options options{.limit = 10s};
  const auto outcome = co_await os::run_command(shell, options);
  if (!outcome.succeeded()) co_return fail(outcome.complaint());
  co_return read_report(outcome.output);
}

}  // namespace interlink::node
