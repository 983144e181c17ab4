#include "runner/image/blob_reader.hpp"

#include <algorithm>

namespace interlink::image {
namespace {

/// Where in the blob the body starts. A server may ignore the range, and send it all.
std::optional<std::uint64_t> first_byte_of(const http_client::response& response) {
  if (response.status() == 200) return 0;
  const auto header = response.header("Content-Range");
  std::string_view range = header;
  if (take_until(range, ' ') != "bytes") return std::nullopt;
  return to_number<std::uint64_t>(take_until(range, '-'));
}

}  // namespace

task<fetched<void>> blob_reader::open() {
  auto response = co_await source_->blob(digest_, delivered_);
  if (!response) {
    // The connection was cut after the last byte, so the range is empty.
    has_ended_ = delivered_ > 0 && response.error().status == 416;
    if (has_ended_) co_return fetched<void>();
    co_return std::unexpected(response.error());
  }
  const auto first = first_byte_of(*response);
  if (!first || *first > delivered_)
    co_return lasting_failure(cat("another range of ", digest_, " came than was asked for"));
  repeated_ = delivered_ - *first;
  response_ = std::move(*response);
  co_return fetched<void>();
}

task<fetched<std::string>> blob_reader::try_to_read() {
  if (!response_ && !has_ended_) {
    const auto opened = co_await open();
    if (!opened) co_return std::unexpected(opened.error());
  }
  while (!has_ended_) {
    auto chunk = co_await response_->read();
    if (!chunk) {
      response_.reset();
      co_return connection_failure(chunk.error());
    }
    has_ended_ = chunk->empty();
    const auto skipped = std::min<std::uint64_t>(repeated_, chunk->size());
    repeated_ -= skipped;
    chunk->erase(0, skipped);
    delivered_ += chunk->size();
    if (!chunk->empty()) co_return std::move(*chunk);
  }
  co_return std::string();
}

task<result<std::string>> blob_reader::read() {
  for (bool has_waited = false;; has_waited = true) {
    auto chunk = co_await try_to_read();
    if (chunk) {
      if (!chunk->empty()) retries_->progressed();
      if (has_waited) on_wait_("");
      co_return std::move(*chunk);
    }
    const auto& failure = chunk.error();
    if (!failure.is_transient) co_return std::unexpected(failure.cause);
    const auto delay = retries_->next_delay(steady_now(), failure.retry_after);
    if (!delay && !retries_->has_progress()) co_return std::unexpected(failure.cause);
    if (!delay) {
      const auto seconds = retries_->timeout() / 1s;
      co_return fail(cat("gave up after ", seconds, " s (Job.ImagePullTimeoutSeconds): ", failure.cause.message),
                     fault::timed_out);
    }
    on_wait_(failure.cause.message);
    co_await io::sleep_for(*delay);
  }
}

}  // namespace interlink::image
