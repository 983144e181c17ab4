#pragma once

#include "os/stream.hpp"
#include "runner/job.hpp"

/// HTCondor's channel between a job and its ad in the queue. A site may switch it off.
namespace interlink::runner {

/// A connection to the starter, if the pod has a use for one and the site allows it; else a closed stream.
task<os::stream> connect_chirp(const job* self);
/// `word` needs no escaping.
task<bool> set_job_attribute(os::stream starter, std::string name, std::string word);
/// The string's value; nothing if there is no such attribute, or no answer.
task<std::optional<std::string>> get_job_attribute(os::stream starter, std::string name);

}  // namespace interlink::runner
