#include "common/io/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

namespace interlink::io {

task<result<file>> lock_file(std::string path, instant deadline) {
  auto opened = open(path, O_RDWR | O_CREAT);
  while (opened && flock(opened->get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) co_return system_failure("lock", path);
    if (steady_now() >= deadline) co_return fail(path + " is locked by another process", fault::unavailable);
    co_await sleep_for(100ms);
  }
  co_return opened;
}

}  // namespace interlink::io
