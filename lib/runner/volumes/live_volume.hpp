#pragma once

#include "common/plan/plan.hpp"

/// A volume whose files change under a running pod, laid out as the kubelet does it. The files lie in a hidden
/// directory, `..data` is a link to that, and each visible name is a link through `..data`. So one rename changes them
/// all.
namespace interlink::runner {

result<> write_files(const std::string& directory, const std::vector<plan::file>& files);
/// Makes `files` the content of the volume in `directory`. If it has just these already, nothing is touched.
result<> swap_files(const std::string& directory, const std::vector<plan::file>& files);
/// A sub-path keeps what it had when its container started, so it is mounted from a copy.
result<> copy_sub_path(const std::string& directory, const std::string& sub_path, const std::string& copy);

}  // namespace interlink::runner
