#pragma once

#include "runner/shim/protocol.hpp"

/// Who a container runs as. No IO.
namespace interlink::shim {

/// The image's /etc/passwd and /etc/group.
struct account_files {
  std::string users;
  std::string groups;
};

/// By the securityContext, else the image's USER, else the job's own user. It fails where the image has no account of
/// the name that it gives, or where runAsNonRoot forbids the answer.
result<account> choose_account(const start_request& start, const account_files& files);
/// Whether neither the pod nor the image names a user.
bool runs_as_job(const start_request& start);
/// The files with entries for the job's user and group, where they have none, so that programs can look them up.
account_files with_entries_for(const account& job, std::string_view home, account_files files);

}  // namespace interlink::shim
