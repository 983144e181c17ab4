#include "runner/volumes/staging.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/io/child.hpp"
#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "common/plan/transfer_url.hpp"
#include "runner/volumes/volumes.hpp"

namespace interlink::runner {
namespace {

/// Between the tries of all uploads together, so the runner waits some five minutes at most.
constexpr std::array upload_pauses{1s, 2s, 4s, 8s, 15s, 30s, 60s, 60s, 60s, 60s};

enum class upload_outcome : std::uint8_t { arrived, server_is_busy, failed };

std::string path_in_job(const job& self, std::string_view file) { return cat(self.directory, "/", file); }

/// Gives the file a second name. Unlike a move, that also serves two outputs that are one file.
result<> link_or_copy(const std::string& from, const std::string& to) {
  if (::link(from.c_str(), to.c_str()) == 0) return {};
  std::error_code failure;
  std::filesystem::copy_file(from, to, failure);
  if (failure) return io::system_failure("copy", "it", failure.value());
  return {};
}

result<> move_input_in(const job& self, const plan::transfer& input) {
  const auto from = path_in_job(self, input.file);
  const auto to = cat(volume_directory(self, input.volume), "/", input.name);
  if (!io::exists(from)) return fail("HTCondor did not deliver it");
  // The containers may run as any user.
  if (!io::is_directory(from)) chmod(from.c_str(), 0666);
  if (rename(from.c_str(), to.c_str()) == 0) return {};
  return link_or_copy(from, to).and_then([&] { return io::remove_tree(from); });
}

result<> put_in_outbox(const job& self, const plan::transfer& output) {
  const auto volume = volume_directory(self, output.volume);
  const auto from = confined(cat(volume, "/", output.name), {volume});
  if (!from && from.error().kind == fault::forbidden) return fail("is a link that leads out of the volume");
  if (!from) return fail("is a link to nothing in the volume");
  struct stat status{};
  if (lstat(from->c_str(), &status) != 0) return fail("does not exist");
  if (!S_ISREG(status.st_mode)) return fail("is not a regular file");

  // HTCondor reads it as the job's user, whichever of the pod's users wrote it.
  std::ignore = chown(from->c_str(), geteuid(), getegid());
  chmod(from->c_str(), 0600);
  const auto linked = link_or_copy(*from, path_in_job(self, output.file));
  if (!linked) return fail("cannot be sent: " + linked.error().message);
  return {};
}

/// Empty where the job cannot see HTCondor's programs, as in a container.
std::string find_curl_plugin() {
  const auto programs = io::variable("_CONDOR_BIN");
  if (programs.empty()) return {};
  for (const auto* place : {"/../libexec/condor/curl_plugin", "/../libexec/curl_plugin"}) {
    if (io::exists(programs + place)) return programs + place;
  }
  return {};
}

bool is_http_url(std::string_view url) {
  constexpr std::array schemes{"http", "https", "dav", "davs"};
  auto scheme = take_until(url, ':');
  if (scheme.contains('+')) take_until(scheme, '+');
  return std::ranges::contains(schemes, scheme);
}

bool is_transient_failure(std::string_view report) {
  const auto status = to_number<int>(ad_value(one_attribute_a_line(report), "TransferHTTPStatusCode")).value_or(0);
  const bool is_transient_server_error = status >= 500 && status != 501 && status != 507;
  return is_transient_server_error || status == 408 || status == 429;
}

task<upload_outcome> upload_once(const job* self, std::string plugin, plan::transfer output) {
  const auto request_file = self->work_path("upload-order");
  const auto report = self->work_path("upload-report");
  (void)io::remove_tree(report);
  // Neither text can hold a quotation mark or a backslash.
  if (!io::write_file(request_file, cat("[Url = \"", output.url, "\"; LocalFileName = \"", output.file, "\"]\n")))
    co_return upload_outcome::failed;

  // A server that cannot be reached is one thing that HTCondor does try again.
  const io::command upload{.arguments = {plugin, "-infile", request_file, "-outfile", report, "-upload"},
                           .environment = {"CONDOR_CURL_MAX_RETRY_ATTEMPTS=1"},
                           .directory = self->directory};
  std::error_code ignored;
  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path_in_job(*self, output.file), ignored));
  io::run_options options{.limit = 10min + 1s * (bytes / 100'000)};
  const auto ended = co_await io::run_command(upload, std::move(options));
  const auto text = io::read_file(report).value_or("");
  if (ended.succeeded() && text.contains("TransferSuccess = true")) co_return upload_outcome::arrived;
  co_return is_transient_failure(text) ? upload_outcome::server_is_busy : upload_outcome::failed;
}

}  // namespace

result<> move_inputs_in(const job& self) {
  for (const auto& input : self.plan.inputs) {
    const auto moved = move_input_in(self, input);
    if (moved) continue;
    return fail(cat(config::without_signatures(input.url), " cannot be put into volume ", quote(input.volume), ": ",
                    moved.error().message));
  }
  return {};
}

result<> fill_outbox(const job& self) {
  empty_outbox(self);
  for (const auto& output : self.plan.outputs) {
    const auto put = put_in_outbox(self, output);
    if (put) continue;
    empty_outbox(self);
    return fail(cat("there is no output for ", config::without_signatures(output.url), ": ", quote(output.name),
                    " in volume ", quote(output.volume), " ", put.error().message));
  }
  return {};
}

void empty_outbox(const job& self) {
  const auto outbox = path_in_job(self, plan::outbox);
  (void)io::remove_tree(outbox);
  (void)io::make_directories(outbox);
}

task<bool> upload_outbox(const job* self) {
  const auto plugin = find_curl_plugin();
  std::size_t pauses = 0;
  bool all_have_arrived = true;
  for (const auto& output : self->plan.outputs) {
    auto outcome = upload_outcome::failed;
    if (!plugin.empty() && is_http_url(output.url)) outcome = co_await upload_once(self, plugin, output);
    while (outcome == upload_outcome::server_is_busy && pauses < upload_pauses.size()) {
      co_await io::sleep_for(upload_pauses.at(pauses++));
      outcome = co_await upload_once(self, plugin, output);
    }
    if (outcome == upload_outcome::arrived) (void)io::remove_tree(path_in_job(*self, output.file));
    if (outcome != upload_outcome::arrived) all_have_arrived = false;
  }
  co_return all_have_arrived;
}

}  // namespace interlink::runner
