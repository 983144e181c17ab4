#pragma once

#include "runner/htcondor/job.hpp"

/// Variables with a `fileKeyRef`, which an earlier container writes into an emptyDir.
namespace interlink::runner {

/// The first value that an env file gives the key; empty if there is none. The format is the kubelet's: lines of
/// KEY='VALUE', whose value may hold newlines, between comments and blank lines.
result<std::string> find_in_env_file(std::string_view text, std::string_view key);

/// Reads the container's files, and puts each value where its mark is.
result<> fill_in_file_variables(const job& self, plan::container& spec);

}  // namespace interlink::runner
