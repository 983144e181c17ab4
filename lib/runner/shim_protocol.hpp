#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include "base/json.hpp"

/// What the supervisor and a container's shim say to each other: a line of JSON each, over the shim's stdin.
namespace interlink::runner {

/// The first line.
struct start_order {
  strings command;
  strings args;
  string_map env;
  std::string working_dir;
  std::string home;  // the image's, if it sets one
  std::string termination_path;
  std::int64_t memory_limit = 0;
  bool contained = false;
  bool gpus = false;
};
BOOST_DESCRIBE_STRUCT(start_order, (),
                      (command, args, env, working_dir, home, termination_path, memory_limit, contained, gpus))

/// Runs `command` beside the main process; without one, signals process `id`. The main process has id 0.
struct order {
  std::uint32_t id = 0;
  strings command;
  int signal = 0;
};
BOOST_DESCRIBE_STRUCT(order, (), (id, command, signal))

enum class news : std::uint8_t { started, not_started, exited, out_of_memory };
BOOST_DESCRIBE_ENUM(news, started, not_started, exited, out_of_memory)

struct report {
  std::uint32_t id = 0;
  news what = news::started;
  int code = 0;
  std::string text;  // why it did not start; else a command's output, or the termination message
};
BOOST_DESCRIBE_STRUCT(report, (), (id, what, code, text))

}  // namespace interlink::runner
