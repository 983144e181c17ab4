// From 1.86 on Boost.Process has a compiled part, which distributions ship only as a shared library, or not at all.
// The runner must be static, and the launcher refers to just three functions of that part, so they are defined here.
#include <boost/version.hpp>

#if BOOST_VERSION >= 108600
#include <boost/process/v2/error.hpp>
#include <boost/process/v2/posix/detail/close_handles.hpp>

namespace boost::process::v2 {

// No error of either category arises in what child.cpp calls.
const error_category& error::get_utf8_category() { return boost::system::generic_category(); }
const error_category& error::get_exit_code_category() { return boost::system::generic_category(); }

// child.cpp has closed the descriptors by then.
void posix::detail::close_all(const std::vector<int>& /*keep*/, error_code& /*problem*/) {}

}  // namespace boost::process::v2
#endif
