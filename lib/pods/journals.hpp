#pragma once

#include "pods/context.hpp"

namespace interlink::pods {

/// Keeps the table in step with the pods' journals, and the journals under their cap. On an access point HTCondor
/// writes them; a spooled job's is copied here on demand while it runs, and whole at its end.
class journals {
 public:
  explicit journals(context& shared) : shared_(&shared) {}
  void start();

  /// Takes in the newest snapshot of the local file.
  void read(entry& self);
  /// Takes in what a running spooled job's ad says, and tails its journal if that is not enough.
  void read_attribute(entry& self, std::string_view word);

  /// Has a running spooled job's journal brought up to date, unless that was done within `age`.
  void request_tail(const std::string& uid, duration age);
  /// The same, and waits for it.
  task<result<>> tail(std::string uid);
  /// Has the journal of a spooled job that has stopped fetched.
  void request_fetch(const std::string& uid);
  void forget(const std::string& uid) { transfers_.erase(uid); }

 private:
  struct transfer {
    bool tailing = false;
    bool fetching = false;
    instant began;  // the last tail that has ended
    result<> outcome;
    int failed_fetches = 0;
  };

  task<> run_tail(std::string uid, std::string job);
  task<result<>> copy_tail(std::string uid, std::string job);
  task<> run_fetch(std::string uid, std::string job);
  /// Appends what is new in the file, and removes it. False, with nothing done, if that would leave a gap and `whole`
  /// is not set.
  task<result<bool>> merge(std::string uid, std::string path, bool whole);

  void trim(const os::file& journal, const std::string& path);

  context* shared_;
  std::map<std::string, transfer> transfers_;
  std::set<std::string> trimming_;
  os::semaphore tails_{4};
  os::semaphore fetches_{2};
};

}  // namespace interlink::pods
