#include "daemon/k8s_client/shared_reads.hpp"

#include "common/io/task_group.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/run_until.hpp"

using namespace interlink;
using k8s_client::shared_reads;

namespace {

constexpr auto shared_secret_path = "/api/v1/namespaces/team/secrets/keys";

struct readers_of_a_secret {
  void edit(const std::string& value) { server.put(shared_secret_path, json::object{{"data", value}}); }
  [[nodiscard]] std::size_t calls() const { return server.requests.size(); }

  /// What each of `count` readers gets, who ask at once.
  strings read(instant needed_since, std::size_t count = 1) {
    strings values;
    io::task_group tasks;
    for (std::size_t index = 0; index < count; ++index) tasks.spawn("a read", read_into(&values, needed_since));
    REQUIRE(run_loop_until([&] { return values.size() == count; }));
    return values;
  }

  task<> read_into(strings* values, instant needed_since) {
    const auto object = co_await reads.get(&api, shared_secret_path, needed_since);
    values->push_back(object ? field(*object, "")["data"].text() : "failed");
  }

  fake_api_server server;
  k8s_client::client api{server, 4};
  shared_reads reads;
};

}  // namespace

TEST_CASE("one read serves those who needed the object before it began, and nobody who came after an edit") {
  readers_of_a_secret secret;
  secret.edit("old");
  CHECK(secret.read(instant{}, 20) == strings(20, "old"));
  CHECK(secret.calls() == 1);

  secret.edit("new");
  CHECK(secret.read(steady_now()) == strings{"new"});
  CHECK(secret.read(instant{}) == strings{"new"});

  secret.edit("newest");
  secret.reads.forget_old(steady_now() + 2 * shared_reads::max_age);
  CHECK(secret.read(instant{}) == strings{"newest"});
}

TEST_CASE("a failure or a large object is shared only while its call lasts") {
  readers_of_a_secret secret;
  secret.server.always("GET", shared_secret_path, fake_api_server::outage());
  CHECK(secret.read(instant{}, 3) == strings(3, "failed"));

  secret.server.on("GET", shared_secret_path, nullptr);
  const std::string large(shared_reads::max_kept_bytes, 'x');
  secret.edit(large);
  CHECK((secret.read(instant{}, 3) == strings(3, large)));
  secret.edit("small");
  CHECK(secret.read(instant{}) == strings{"small"});
  CHECK(secret.calls() == 3);
}
