#pragma once

#include <boost/describe/class.hpp>
#include <map>
#include <optional>

#include "common/util/result.hpp"
#include "common/util/text.hpp"
#include "common/util/time.hpp"

namespace interlink::kubelet {

inline constexpr std::string_view marks_annotation = "htcondor-job.vk.io/marks";

/// The content of that annotation of the Lease NODE.marks.
struct stored_marks {
  static constexpr int newest_version = 1;
  int version = newest_version;
  string_map pods;  // for each instance, the `stable_hash` of each pod's UID in hex, joined by spaces
};
BOOST_DESCRIBE_STRUCT(stored_marks, (), (version, pods))

/// The pods that may have a job although their objects do not say so yet. In a burst one write of the Lease marks many
/// pods, where a status for each would cost the API server more than their creates. No IO.
class lease_marks {
 public:
  /// That is 140 kB, of the 256 KiB that an object's annotations may have.
  static constexpr std::size_t max_marks = 8192;
  /// A standby's watch may not have brought a pod yet when it takes over.
  static constexpr duration min_life_of_adopted_mark = 10min;

  /// Takes the marks of the Lease in place of its own. The annotation is empty if the Lease has none.
  result<> adopt(std::string_view annotation, instant now);
  /// Empty if there are no marks.
  [[nodiscard]] std::string annotation() const;

  [[nodiscard]] bool empty() const { return by_hash_.empty(); }
  [[nodiscard]] bool has_room() const { return is_open_ && by_hash_.size() < max_marks; }
  void add(std::string_view uid, shared_text instance);
  /// Empty if the pod has no mark.
  [[nodiscard]] shared_text instance_of(std::string_view uid) const;
  /// Drops the marks of all but these pods.
  void retain(const strings& uids, instant now);

  /// A term lasts from one of these to the other. In it, no other daemon writes to the Lease or to a pod.
  void open();
  void close();
  [[nodiscard]] bool is_open() const { return is_open_; }
  [[nodiscard]] std::uint64_t term() const { return term_; }
  /// A write that began in that term has given a pod this resource version.
  void record_write(std::uint64_t term, std::uint64_t version);
  /// Whether a pod of this resource version shows all that earlier daemons have written to it.
  [[nodiscard]] bool is_of_this_term(std::uint64_t version) const { return first_write_ && version > *first_write_; }

 private:
  struct mark {
    shared_text instance;
    instant kept_until;
  };

  std::map<std::string, mark, std::less<>> by_hash_;
  bool is_open_ = false;
  std::uint64_t term_ = 0;
  std::optional<std::uint64_t> first_write_;
};

}  // namespace interlink::kubelet
