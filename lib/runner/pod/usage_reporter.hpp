#pragma once

#include "runner/pod/container_manager.hpp"
#include "runner/pod/disk_stats.hpp"

namespace interlink::runner {

/// Answers the daemon's requests for the pod's usage. Disks are measured only when it asks, and in the background: the
/// answer has the last figures.
class usage_reporter {
 public:
  usage_reporter(const job& self, const container_manager& containers, io::task_group& tasks)
      : self_(&self), containers_(&containers), tasks_(&tasks) {}

  task<link::outcome> report();
  /// So that the pod's end does not wait for a walk through many files.
  void stop() { disks_.stop(); }

 private:
  task<> refresh_disks();
  task<> measure_disks(std::vector<storage_place> places);

  const job* self_;
  const container_manager* containers_;
  io::task_group* tasks_;
  disk_stats disks_;
  bool is_measuring_ = false;
  io::event measured_;
};

/// An outcome is one packet of the link. The figures that do not fit are left out: first the disks', then the
/// probes'.
link::outcome fit_into_packet(link::outcome all);

}  // namespace interlink::runner
