#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/node/mark_writer.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/run_until.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using kubelet::lease_marks;

namespace {

constexpr auto marks_path = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/pool.marks";

/// A daemon's part that writes marks. Its holder is named after its instance.
struct marking_daemon {
  marking_daemon(fake_api_server& api, const std::string& instance) : writer(api, "pool", instance, instance) {
    tasks.supervise("writing marks", [this] { return writer.run([] { return true; }); });
  }

  bool takes_over() { return io::run(writer.take_over("node-uid")).has_value(); }
  bool marks(const std::string& uid) { return io::run(writer.add(uid)).has_value(); }

  kubelet::mark_writer writer;
  io::task_group tasks;
};

task<> count_mark(kubelet::mark_writer* writer, std::string uid, int* marked) {
  const auto outcome = co_await writer->add(std::move(uid));
  if (outcome) ++*marked;
}

}  // namespace

TEST_CASE("marks of format 1 open whole, and those of a later format are refused") {
  lease_marks marks;
  const auto sample = std::string(trim(source_file("test/formats/marks-1.json")));
  REQUIRE(marks.adopt(sample, {}));
  CHECK(marks.instance_of("0b0e6d3c-5a52-4f0e-9d0b-6f1f4f6f7a01") == "first");
  CHECK(marks.instance_of("7c1d2e4f-0a9b-4c8d-8e7f-102132435465") == "second");
  CHECK(marks.annotation() == sample);
  CHECK(marks.adopt(R"({"version":2,"pods":7})", {}).error().message.contains("format 2"));
  CHECK_FALSE(marks.adopt("{", {}));
  CHECK(marks.annotation() == sample);
}

TEST_CASE("the next daemon finds just the marks that were kept, and keeps them for a while") {
  for_all([] {
    const auto is_kept = *rc::gen::arbitrary<std::map<std::string, bool>>();
    lease_marks first;
    strings kept;
    for (const auto& [uid, keeps] : is_kept) {
      first.add(uid, cat("instance", uid.size() % 3));
      if (keeps) kept.push_back(uid);
    }
    const instant now;
    first.retain(kept, now);

    lease_marks next;
    RC_ASSERT(next.adopt(first.annotation(), now).has_value());
    next.retain({}, now + 1min);
    for (const auto& [uid, keeps] : is_kept)
      RC_ASSERT(next.instance_of(uid).str() == (keeps ? cat("instance", uid.size() % 3) : ""));
    next.retain({}, now + lease_marks::min_life_of_adopted_mark);
    RC_ASSERT(next.empty());
  });
}

TEST_CASE("as many marks as there is room for fit into an annotation") {
  lease_marks marks;
  marks.open();
  for (int count = 0; marks.has_room(); ++count) marks.add(cat(count), "instance");
  CHECK(marks.annotation().size() < 200'000);
}

TEST_CASE("only a write of the present term tells which pods are up to date") {
  lease_marks marks;
  marks.open();
  const auto earlier = marks.term();
  marks.record_write(earlier, 5);
  CHECK((marks.is_of_this_term(6) && !marks.is_of_this_term(5)));
  marks.close();
  marks.open();
  marks.record_write(earlier, 7);
  CHECK_FALSE(marks.is_of_this_term(9));
}

TEST_CASE("pods that come together share a write of their marks, which a restart finds") {
  fake_api_server api;
  {
    marking_daemon daemon(api, "first");
    REQUIRE(daemon.takes_over());
    int marked = 0;
    for (const auto* uid : {"a", "b", "c"}) daemon.tasks.spawn("a mark", count_mark(&daemon.writer, uid, &marked));
    REQUIRE(run_loop_until([&marked] { return marked == 3; }));
    CHECK(api.count("PUT", marks_path) == 1);
    CHECK((api.objects.at(marks_path).at_pointer("/metadata/ownerReferences/0/uid") == "node-uid"));
  }
  marking_daemon restarted(api, "first");
  REQUIRE(restarted.takes_over());
  CHECK(restarted.writer.marks().instance_of("b") == "first");
  CHECK(restarted.marks("d"));
}

TEST_CASE("after another daemon has taken over, neither marks a pod that the other would not see") {
  fake_api_server api;
  marking_daemon first(api, "first");
  marking_daemon second(api, "second");
  REQUIRE((first.takes_over() && first.marks("a")));
  REQUIRE(second.takes_over());
  CHECK(second.writer.marks().instance_of("a") == "first");
  CHECK_FALSE(first.marks("b"));
  CHECK_FALSE(first.writer.marks().has_room());
  CHECK_FALSE(second.marks("c"));
}

TEST_CASE("a daemon does without marks that it has no right to, but not without those that it cannot read") {
  fake_api_server api;
  marking_daemon daemon(api, "first");
  api.always("GET", marks_path, fake_api_server::status(403));
  CHECK((daemon.takes_over() && !daemon.marks("a")));
  api.always("GET", marks_path, fake_api_server::status(500));
  CHECK_FALSE(daemon.takes_over());

  api.on("GET", marks_path, {});
  const json::object annotations{{kubelet::marks_annotation, R"({"version":2})"}};
  api.put(marks_path, json::object{{"metadata", json::object{{"annotations", annotations}}}});
  CHECK(io::run(daemon.writer.take_over("")).error().message.contains("pool.marks"));
  CHECK(api.count("PUT", marks_path) == 0);
}
