#pragma once

#include "common/io/task_group.hpp"

namespace interlink::io {

/// A `task_group` that cancels its tasks when it is destroyed, and does not wait for them. So it may be a local
/// variable of a coroutine, or a member of an object that is destroyed on the loop.
///
/// The tasks unwind on a later turn of the loop. Whatever their destructors touch they must own, as by a shared_ptr.
class cancel_scope {
 public:
  cancel_scope() = default;
  cancel_scope(const cancel_scope&) = delete;
  cancel_scope& operator=(const cancel_scope&) = delete;
  ~cancel_scope() { cancel(); }  // NOLINT(bugprone-exception-escape): only for want of memory

  /// As `task_group::spawn`.
  void spawn(std::string subject, task<> work, std::function<void()> on_exception = {});
  /// It is final. One of the scope's own tasks may call it.
  void cancel() { group_->cancel(); }

 private:
  std::shared_ptr<task_group> group_ = std::make_shared<task_group>();  // shared with each task
};

}  // namespace interlink::io
