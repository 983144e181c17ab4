cmake_minimum_required(VERSION 3.25)
project(interlink-htcondor VERSION 2.0.0 LANGUAGES CXX
        DESCRIPTION "Runs Kubernetes pods as HTCondor jobs")

option(INTERLINK_STATIC "Link the daemon statically (the runner is static wherever it can be)" OFF)
option(INTERLINK_DEVELOP "Build the tests, and treat warnings as errors" OFF)
option(INTERLINK_SANITIZE "Build with ASan and UBSan, and build the fuzzers (needs clang)" OFF)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/includes.cmake)
include(cmake/modules.cmake)
include(cmake/static-link.cmake)

add_subdirectory(lib)
add_subdirectory(app)
if(INTERLINK_DEVELOP)
  enable_testing()
  add_subdirectory(test)
endif()
include(cmake/packaging.cmake)
