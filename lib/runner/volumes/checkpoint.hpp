#pragma once

#include "runner/htcondor/job.hpp"

/// The emptyDirs that a pod keeps over an eviction, as the tar archive `plan::checkpoint_file`. Its first member gives
/// the format's version, and its last shows that it is whole. All of these block, and no container may be running.
namespace interlink::runner {

/// Replaces the archive, or leaves it as it was. Sockets, pipes and devices are left out.
result<> save_checkpoint(const job& self);
/// Unpacks it over what the volumes have, and says what was restored; empty if there is no archive.
/// `fault::malformed` means that it is damaged, and nothing was unpacked.
result<std::string> restore_checkpoint(const job& self);
/// So that HTCondor has nothing to send for a pod that will not run again.
void discard_checkpoint(const job& self);

}  // namespace interlink::runner
