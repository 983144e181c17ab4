#pragma once

#include "daemon/config/settings.hpp"

/// What becomes of a PersistentVolume of this daemon's once its claim has gone. No IO.
namespace interlink::volumes {

/// What of a PersistentVolume decides that.
struct made_volume {
  std::string uid;
  std::string name;
  std::string version;
  std::string folder;  // its name, not yet checked
  std::string claim_uid;
  std::string claim_namespace;
  bool is_released = false;
  bool is_bound = false;
  bool retains = false;
  bool is_being_deleted = false;
  bool has_finalizer = false;
};

/// Nothing unless it is a shared folder of this node. Throws `validation_error`.
std::optional<made_volume> read_made_volume(const field& persistent_volume, std::string_view node);

/// Whether a page of a list of claims has the volume's own, or any that names it. Throws `validation_error`.
bool has_claim_on(const field& claims, const made_volume& volume);

/// Whether the volume says that its folder is to go.
bool asks_for_removal(const made_volume& volume);
/// Whether it is being deleted, keeps its folder, and waits only for the finalizer.
bool asks_only_for_release(const made_volume& volume);

/// Takes the daemon's finalizer off a volume that still has this resource version.
json::object patch_without_finalizer(std::string_view version);

enum class job_stage : std::uint8_t { none, under_way, succeeded, failed };

/// What the daemon has found out beside the volume. "Could not tell" is false.
struct reclaim_facts {
  bool claim_is_gone = false;
  bool folder_is_unused = false;  // no job of a pod has it, or can have it
  job_stage removal = job_stage::none;
};

enum class reclaim_step : std::uint8_t {
  wait,
  start_removal,
  cancel_removal,
  report_failure,
  delete_volume,
  drop_finalizer,
};

reclaim_step next_reclaim_step(const made_volume& volume, const reclaim_facts& facts);

}  // namespace interlink::volumes
