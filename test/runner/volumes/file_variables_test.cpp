#include "runner/volumes/file_variables.hpp"

#include <sys/stat.h>

#include "runner/volumes/volumes.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("an env file is read as a kubelet reads it") {
  const auto value_in = [](std::string_view text) {
    const auto found = runner::find_in_env_file(text, "KEY");
    return found ? *found : "error: " + found.error().message;
  };
  CHECK(value_in("# KEY='no'\n\n  A='x\nKEY=y'\nKEY='a $b\n# c' # remark\nKEY='second'") == "a $b\n# c");
  CHECK(value_in("A='1'\r\n\r\nKEY='2'\r\n") == "2");
  CHECK(value_in("KEY= 'word'").empty());
  CHECK(value_in("A='1'").empty());
  CHECK(value_in("A='1'\nKEY=secret") == "error: line 2: its value is not in single quotes");
  CHECK(value_in("KEY='secret") == "error: line 1: its quotation is left open");
  CHECK(value_in("KEY='a'b").starts_with("error: line 1"));
  CHECK(value_in("KEY ='a'").starts_with("error: line 1"));
  CHECK(value_in("KEY\nA='1'") == "error: line 1: it has no '='");
}

TEST_CASE("any value without a quotation mark comes back from an env file, whatever follows it") {
  for_all([] {
    const auto any_text = [] {
      return *rc::gen::container<std::string>(rc::gen::elementOf(std::string("K=# \n\r'a")));
    };
    const auto value = replace_all(any_text(), "'", "");
    const auto rest = any_text();
    RC_ASSERT(runner::find_in_env_file(cat("K='", value, "'\n", rest), "K").value() == value);
    RC_ASSERT(runner::find_in_env_file(rest, "K").value_or("").size() <= rest.size());
  });
}

TEST_CASE("a variable's file cannot lead out of its volume, or hold the runner up") {
  const scratch directory;
  const runner::job self{.directory = directory.path()};
  const auto volume = runner::volume_directory(self, "work");
  REQUIRE(io::make_directories(volume));
  REQUIRE(io::write_file(self.directory + "/outside", "A='secret'"));
  REQUIRE(symlink((self.directory + "/outside").c_str(), (volume + "/link").c_str()) == 0);
  REQUIRE(mkfifo((volume + "/pipe").c_str(), 0600) == 0);
  REQUIRE(io::write_file(volume + "/dots", "A='../..'"));
  REQUIRE(io::write_file(volume + "/large", cat("A='", std::string(500'000, 'x'), "'")));
  for (const std::string path : {"link", "pipe", "dots", "large", "missing"}) {
    const k8s::file_variable variable{.name = "A", .volume = "work", .path = path, .key = "A"};
    plan::container spec{
        .args = strings(5, variable.mark()), .mounts = {{.sub_path = variable.mark()}}, .file_variables = {variable}};
    CAPTURE(path);
    CHECK_FALSE(runner::fill_in_file_variables(self, spec));
  }
}
