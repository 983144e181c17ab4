#include <set>

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "common/link/messages.hpp"
#include "common/packet_link/messages.hpp"
#include "common/plan/update.hpp"
#include "common/util/stored.hpp"
#include "daemon/frontends/kubelet/node/lease_marks.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/jobs/state/record.hpp"
#include "daemon/links/credentials.hpp"
#include "daemon/network/addresses.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// Adds `PATH.KEY` for each member below T, and `PATH=NAME` for each enumerator.
template <class T>
void list_stored_keys(const std::string& path, std::set<std::string>& all) {
  all.insert(path);
  if constexpr (std::is_enum_v<T>) {
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>(
        [&](auto enumerator) { all.insert(cat(path, "=", enumerator.name)); });
  } else if constexpr (std::is_integral_v<T> || stored::is_text<T>) {
    return;
  } else if constexpr (stored::is_map<T>) {
    list_stored_keys<typename T::mapped_type>(path, all);
  } else if constexpr (requires { typename T::value_type; }) {
    list_stored_keys<typename T::value_type>(path, all);
  } else {
    boost::mp11::mp_for_each<stored::members_of<T>>([&](auto member) {
      using member_type = std::remove_cvref_t<decltype(std::declval<T>().*member.pointer)>;
      list_stored_keys<member_type>(cat(path, ".", stored::key_of<T>(member.name)), all);
    });
  }
}

}  // namespace

TEST_CASE("every key and enumerator that was ever stored or sent is still read") {
  std::set<std::string> present;
  list_stored_keys<plan::pod_plan>("plan", present);
  list_stored_keys<jobs::pod_spec>("spec", present);
  list_stored_keys<jobs::pod_progress>("progress", present);
  list_stored_keys<journal::kill_request>("kill", present);
  list_stored_keys<link::request>("request", present);
  list_stored_keys<link::outcome>("outcome", present);
  list_stored_keys<plan::pod_update>("update", present);
  list_stored_keys<packet_link::introduction>("introduction", present);
  list_stored_keys<packet_link::pod_settings>("settings", present);
  list_stored_keys<links::credentials>("credentials", present);
  list_stored_keys<kubelet::ownership>("owned", present);
  list_stored_keys<kubelet::stored_marks>("marks", present);
  list_stored_keys<network::address_cursor>("cursor", present);

  const auto released = split(source_file("test/formats/keys.txt"), "\n");
  REQUIRE_FALSE(released.empty());
  for (const auto& key : released) {
    INFO(key << " is gone; a renamed member needs a stored::key");
    CHECK(present.contains(key));
  }
  if (const auto path = io::variable("WRITE_STORED_KEYS"); !path.empty())
    REQUIRE(io::write_file(path, join(strings(present.begin(), present.end()), "\n") + "\n", 0644));
}
