#include "daemon/jobs/store/leave_request.hpp"

#include <cstdio>

#include "common/io/files.hpp"

namespace interlink::store {
namespace {

std::string leave_request_path(const std::string& root) { return root + "/leave-requested"; }

}  // namespace

result<> request_leave(const std::string& root) { return io::write_file(leave_request_path(root), ""); }

bool has_leave_request(const std::string& root) {
  return io::exists(leave_request_path(root)) || io::exists(leaving_path(root));
}

result<> acknowledge_leave(const std::string& root) {
  const auto request = leave_request_path(root);
  const bool is_renamed = std::rename(request.c_str(), leaving_path(root).c_str()) == 0;
  if (is_renamed || errno == ENOENT) return {};
  return io::system_failure("rename", request);
}

bool is_leave_acknowledged(const std::string& root) {
  return !io::exists(leave_request_path(root)) && io::exists(leaving_path(root));
}

result<> end_leave(const std::string& root) {
  return io::remove_tree(leave_request_path(root)).and_then([&] { return io::remove_tree(leaving_path(root)); });
}

}  // namespace interlink::store
