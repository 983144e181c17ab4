#pragma once

#include <functional>

namespace CLI {
class App;
}

namespace interlink::cli {

/// Adds `join` and `approve`. If one is chosen, `action` becomes what carries it out.
void add_join_commands(CLI::App& app, std::function<int()>& action);

}  // namespace interlink::cli
