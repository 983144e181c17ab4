#include <csignal>

#include <fcntl.h>

#include "runner/image_config.hpp"
#include "runner/journal_writer.hpp"
#include "runner/runtime.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("an entrypoint is recovered from Apptainer's runscript, whatever it holds") {
  const auto assignment = [](std::string_view name, const strings& words) {
    strings quoted;
    for (auto word : words) {
      for (const auto* special : {"\\", "\"", "$", "`"}) word = replace_all(word, special, cat("\\", special));
      quoted.push_back(cat("\"", replace_all(word, "'", R"('"'"')"), "\""));
    }
    return cat(name, "='", join(quoted, " "), "'\n");
  };
  for_all([&] {
    const auto any_words = rc::gen::resize(
        5,
        rc::gen::container<strings>(rc::gen::container<std::string>(rc::gen::elementOf(std::string("a '\"\\$`\n")))));
    const auto entrypoint = *any_words;
    const auto defaults = *any_words;
    const auto script =
        cat("#!/bin/sh\n", assignment("OCI_ENTRYPOINT", entrypoint), assignment("OCI_CMD", defaults), "exec \"$@\"\n");
    auto expected = entrypoint;
    expected.insert(expected.end(), defaults.begin(), defaults.end());
    RC_ASSERT(runner::resolve_command({}, {}, script) == expected);
  });
  CHECK(runner::resolve_command({}, {"a"}, "#!/bin/sh\nexec app\n") == strings{runner::runscript_path, "a"});
}

TEST_CASE("HTCondor's ads and addresses, and signal names, are read") {
  CHECK(runner::ad_value("MachineName = 1\nMachine = \"a = b\"\n", "Machine") == "a = b");
  CHECK(runner::address_in("<192.0.2.1:9618?sock=x>") == "192.0.2.1");
  CHECK(runner::address_in("<[2001:db8::1]:9618>") == "2001:db8::1");
  CHECK(
      (runner::signal_number("SIGQUIT") == 3 && runner::signal_number("10") == 10 && runner::signal_number("") == 15));
}

TEST_CASE("behind a stalled stream the oldest output is dropped, and the state still arrives") {
  auto ends = os::make_pipe().value();
  runner::journal_writer writer({}, std::move(ends.writer));
  writer.add_state({.machine = "m"});
  const std::string piece(32 << 10, 'x');
  for (std::uint64_t count = 0; count < 200; ++count) writer.add_log(0, 1, count * piece.size(), piece);

  const os::stream reader(std::move(ends.reader));
  std::string arrived;
  const auto read = [&](std::uint64_t offset, std::size_t count) { return arrived.substr(offset, count); };
  while (!arrived.contains(cat(" ", 199 * piece.size(), " "))) arrived += os::run(reader.read());
  CHECK(arrived.size() < 3 << 20);
  CHECK(journal::latest_snapshot(read, 0, arrived.size()).value().machine == "m");
  reader.close();
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  os::run(os::sleep_for(20ms));
  (void)std::signal(SIGPIPE, before);
}

TEST_CASE("the layer gets its own temporary and working folders, and hides none of the image's links") {
  namespace fs = std::filesystem;
  const scratch folder;
  fs::create_directories(folder / "image/tmp");
  fs::create_directories(folder / "image/var");
  fs::permissions(folder / "image/tmp", fs::perms::all | fs::perms::sticky_bit);
  fs::create_directory_symlink("../tmp", folder / "image/var/tmp");
  runner::claim_folders({.image = folder / "image", .folder = folder / "run"}, "/opt/app/../../../escape");

  strings made;
  for (const auto& each : fs::recursive_directory_iterator(folder / "run"))
    made.push_back(fs::relative(each, folder / "run"));
  std::ranges::sort(made);
  CHECK(made == strings{"upper", "upper/opt", "upper/opt/app", "upper/run", "upper/tmp", "upper/var"});
  CHECK(fs::status(folder / "run/upper/tmp").permissions() == (fs::perms::all | fs::perms::sticky_bit));
}
