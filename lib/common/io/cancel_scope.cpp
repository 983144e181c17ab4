#include "common/io/cancel_scope.hpp"

namespace interlink::io {

void cancel_scope::spawn(std::string subject, task<> work, std::function<void()> on_exception) {
  // The group keeps this callback until the task has ended, and the callback keeps the group.
  auto holding_the_group = [group = group_, on_exception = std::move(on_exception)] {
    if (on_exception) on_exception();
  };
  group_->spawn(std::move(subject), std::move(work), std::move(holding_the_group));
}

}  // namespace interlink::io
