# Links a program statically. glibc makes the linker warn of each function that may load a shared library. Each one
# that we or OpenSSL refer to is dealt with here by name, so that the warning for any other still shows.
function(interlink_link_statically target)
  target_link_options(${target} PRIVATE -static)

  # OpenSSL would load providers with dlopen, and has a function that we do not use, which calls gethostbyname.
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/app/no_shared_libraries.cpp)
  target_link_options(${target} PRIVATE LINKER:--wrap=dlopen LINKER:--wrap=gethostbyname)

  link_getaddrinfo_without_warning(${target})
endfunction()

# common/io/connect.cpp limits getaddrinfo to /etc/hosts and DNS, which are part of libc.a from glibc 2.34 on. The
# warning is a section of the archive's member, so the program gets a copy of that member without the section.
function(link_getaddrinfo_without_warning target)
  if(CMAKE_CROSSCOMPILING OR NOT CMAKE_OBJCOPY)
    # With a sysroot there are two libc.a, and the member must come from the one that is linked.
    return()
  endif()
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libc.a OUTPUT_VARIABLE libc
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CMAKE_AR} t ${libc} OUTPUT_VARIABLE members ERROR_QUIET)
  if(NOT members MATCHES "\ngetaddrinfo\\.o\n" OR NOT members MATCHES "\ndns-host\\.o\n")
    return()
  endif()

  set(directory ${CMAKE_CURRENT_BINARY_DIR}/${target}.libc)
  file(MAKE_DIRECTORY ${directory})
  add_custom_command(
    OUTPUT ${directory}/getaddrinfo.o
    COMMAND ${CMAKE_AR} x ${libc} getaddrinfo.o
    COMMAND ${CMAKE_OBJCOPY} --remove-section=.gnu.warning.getaddrinfo getaddrinfo.o
    WORKING_DIRECTORY ${directory}
    DEPENDS ${libc}
    COMMENT "Taking getaddrinfo from libc.a for ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE ${directory}/getaddrinfo.o)
endfunction()
