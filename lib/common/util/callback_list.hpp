#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace interlink {

/// Keeps a callback in its list. It may outlive the list.
using subscription = std::shared_ptr<void>;

/// Calls any number of subscribers, in the order in which they came. A callback may subscribe and unsubscribe.
template <class... Arguments>
class callback_list {
 public:
  using callback = std::function<void(Arguments...)>;

  [[nodiscard]] subscription subscribe(callback function) {
    if (calls_under_way_ == 0) std::erase_if(callbacks_, [](const auto& each) { return each.expired(); });
    auto kept = std::make_shared<callback>(std::move(function));
    callbacks_.push_back(kept);
    return kept;
  }

  void notify(Arguments... arguments) {
    const auto leave = [](int* calls) { --*calls; };
    const std::unique_ptr<int, decltype(leave)> under_way(&++calls_under_way_, leave);
    const auto count = callbacks_.size();
    for (std::size_t index = 0; index < count; ++index) {
      if (const auto function = callbacks_[index].lock()) (*function)(arguments...);
    }
  }

 private:
  std::vector<std::weak_ptr<callback>> callbacks_;
  int calls_under_way_ = 0;  // while there are any, the callbacks keep their indices
};

}  // namespace interlink
