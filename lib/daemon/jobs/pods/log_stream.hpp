#pragma once

#include "common/journal/log_view.hpp"
#include "daemon/jobs/journals/receiver.hpp"
#include "daemon/jobs/pods/table.hpp"

namespace interlink::pods {

/// Which run's log is wanted, and in what form.
struct log_request {
  std::string uid;
  std::string container;
  journal::log_options options;
  bool previous = false;
  bool follow = false;
  bool from_the_end = false;  // a tail of no lines
};

/// One run's log, read from the journal only as fast as it is taken, and never on the loop.
class log_stream {
 public:
  static task<result<std::shared_ptr<log_stream>>> open(store::data_directory* disk, table* pods,
                                                        journals::receiver* journals, log_request request);

  /// The next chunk; nothing at the end. An empty chunk comes every few seconds while a followed run is silent.
  task<std::optional<std::string>> next();

 private:
  log_stream(std::string path, table& pods, journals::receiver& journals, log_request request, journal::run_id run);
  /// Whether everything that is to be sent is in the file by now.
  bool complete();
  std::string last_chunk();

  // These three block.
  result<> open_file();
  result<> seek();
  /// False if it has come to the present end of the file.
  bool read_on(std::string& chunk);

  std::string path_;
  table* pods_;
  journals::receiver* journals_;
  log_request request_;
  journal::run_id run_;
  io::file file_;
  std::uint64_t end_ = UINT64_MAX;  // of the file when the request came, unless it follows
  std::optional<journal::position> awaited_;
  std::optional<journal::termination> known_end_;
  journal::forward_reader lines_;
  journal::log_formatter formatter_;
  bool finished_ = false;
};

}  // namespace interlink::pods
