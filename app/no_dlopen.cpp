/// Stands in for dlopen in the static programs (cmake/static-link.cmake). A shared library would bring the machine's
/// C library into a process that has its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's --wrap sets the name
extern "C" void* __wrap_dlopen(const char* /*path*/, int /*flags*/) { return nullptr; }
