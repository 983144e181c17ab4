#include "cli/check_service.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("FLAGS is read as systemd reads it") {
  const auto [text, words] = GENERATE(table<std::string, strings>({
      {"", {}},
      {"FLAGS=--a b", {"--a", "b"}},
      {"  FLAGS = --a b  \r\n", {"--a", "b"}},
      {"FLAGS=\"--a 'b c'\"\n", {"--a", "b c"}},
      {"FLAGS='--a \"b c\"'", {"--a", "b c"}},
      {"FLAGS=--a \"b c\"", {"--a", "b c"}},
      {"FLAGS=--a \\\n  b", {"--a", "b"}},
      {"FLAGS=\"--a \\\n  b\n  c\"", {"--a", "b", "c"}},
      {"FLAGS=\"--a \\\"b c\\\"\"", {"--a", "b c"}},
      {"FLAGS=--a $HOME # b", {"--a", "$HOME", "#", "b"}},
      {"FLAGS=--a\n#FLAGS=--b\n; FLAGS=--c\nwords\n", {"--a"}},
      {"FLAGS=--a\nFLAGS=--b\nOTHER=--c", {"--b"}},
      {"FLAGS=\n--a", {}},
      {"export FLAGS=--a", {}},
  }));
  INFO(text);
  auto expected = words;
  expected.insert(expected.begin(), {"--config", cli::service_config_file});
  CHECK(cli::service_arguments(cli::parse_environment_file(text)).value() == expected);
}

TEST_CASE("the assignments that systemd ignores are kept apart") {
  const auto file = cli::parse_environment_file("export FLAGS=a\n1A=b\nA1=c\n");
  CHECK(file.ignored == strings{"export FLAGS", "1A"});
  CHECK(file.variables == string_map{{"A1", "c"}});
}

TEST_CASE("check knows the files of the service's unit") {
  const auto unit = source_file("conf/interlink-htcondor.service");
  CHECK(unit.contains(cat("\nEnvironmentFile=-", cli::service_environment_file, "\n")));
  CHECK(unit.contains(cat("\nExecStart=interlink-htcondor --config ", cli::service_config_file, " $FLAGS\n")));
}

TEST_CASE("a path that the unit keeps from the daemon is named") {
  const std::string unit =
      "ProtectHome=yes\nProtectSystem=strict\nReadWritePaths=/tmp -/srv/a/\nStateDirectory=state\n";
  config::settings config;
  for (const auto* writable : {"/var/lib/state/data", "/srv/a", "/tmp/b"}) {
    config.data_directory = writable;
    CHECK_FALSE(cli::find_sandbox_conflict(unit, config));
  }
  config.data_directory = "/srv/ab";
  CHECK(cli::find_sandbox_conflict(unit, config).value().contains("makes /srv/ab read-only"));
  config.access_points.front().token_file = "/home/a/token";
  CHECK(cli::find_sandbox_conflict(unit, config).value().contains("hides /home/a/token"));
  CHECK_FALSE(cli::find_sandbox_conflict(unit + "BindPaths=/home/a:/home/a:rbind\n", config));
  CHECK_FALSE(cli::find_sandbox_conflict("", config));
}

TEST_CASE("any value survives quoting in an environment file, whatever follows it") {
  for_all(
      [] {
        const auto texts = rc::gen::container<std::string>(rc::gen::elementOf(std::string("a= \t\r\n#;'\"\\$")));
        const auto value = *texts;
        const auto escaped = replace_all(replace_all(value, "\\", "\\\\"), "\"", "\\\"");
        RC_ASSERT(cli::parse_environment_file(cat("V=\"", escaped, "\"\n", *texts)).variables.at("V") == value);
      },
      300);
}
