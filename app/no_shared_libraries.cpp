// These stand in for glibc's functions in the static programs (cmake/static-link.cmake), and always fail. A shared
// library would bring the machine's C library into a process that has its own.

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets the names
extern "C" void* __wrap_dlopen(const char* /*path*/, int /*flags*/) { return nullptr; }
extern "C" void* __wrap_gethostbyname(const char* /*name*/) { return nullptr; }
// NOLINTEND(bugprone-reserved-identifier)
