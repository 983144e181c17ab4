#include "daemon/links/credentials.hpp"
#include "common/io/files.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("link.json of format 1 opens whole, and gives a running pod the secret that its plan has") {
  const auto own = links::read_credentials(SOURCE_DIRECTORY "/test/formats/linked").value();
  const auto pod = jobs::read_record(source_file("test/formats/linked/record")).value();
  const auto plan = plan::decode(source_file("test/formats/linked/interlink-plan.json")).value();
  CHECK(links::secret_of(own, pod.spec) == plan.link.value().secret);
  CHECK(own.certificate == plan.link.value().certificate);
  // Reading has brought the snapshot up to the present version.
  auto as_stored = pod.progress;
  as_stored.state.version = 0;
  CHECK(source_file("test/formats/linked/record").ends_with(jobs::to_line(as_stored)));
  CHECK(source_file("test/formats/linked/record").starts_with(jobs::to_line(pod.spec)));

  auto namesake = pod.spec;
  ++namesake.created;
  CHECK(links::secret_of(own, namesake) != plan.link.value().secret);
}

TEST_CASE("credentials are made once, and a damaged or later file is left alone") {
  const scratch directory;
  const auto first = links::read_or_make_credentials(directory.path()).value();
  CHECK(links::read_or_make_credentials(directory.path()).value().secret == first.secret);
  for (const std::string text : {"{", R"({"version":1})", R"({"version":2})"}) {
    REQUIRE(io::write_file(directory / "link.json", text));
    CHECK_FALSE(links::read_or_make_credentials(directory.path()));
    CHECK(io::read_file(directory / "link.json") == text);
  }
}
