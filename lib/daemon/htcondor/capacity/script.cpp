#include "daemon/htcondor/capacity/script.hpp"

#include "common/io/child.hpp"

namespace interlink::capacity {

task<result<report>> run_resource_script(std::string script, strings environment) {
  const io::command shell{.arguments = {"/bin/sh", "-c", std::move(script)}, .environment = std::move(environment)};
  const io::run_options options{.limit = 10s};
  const auto outcome = co_await io::run_command(shell, options);
  if (!outcome.succeeded()) co_return fail(outcome.error_message());
  co_return read_report(outcome.output);
}

}  // namespace interlink::capacity
