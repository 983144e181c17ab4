#pragma once

#include "daemon/jobs/state/record.hpp"

/// Jobs that the Python plugin left behind. It kept a job's cluster in NAME-UID.jid or NAME-UID/NAME-UID.jid.
namespace interlink::store {

/// A record for each such file in the data directory. `created` is when the file was written.
std::vector<jobs::record> find_python_jobs(const std::string& root);
/// What the Python plugin kept for the pod with this .jid file; nothing if `jid_file` is empty.
strings python_files(const std::string& root, std::string_view jid_file);

}  // namespace interlink::store
