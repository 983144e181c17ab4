# The unit tests and the fuzzers run from a second build, made with clang under ASan and UBSan.
# In any build, `cmake --build . --target test-common-io` and its like make one module's unit tests.
find_package(Catch2 3 CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

set(checked ${PROJECT_BINARY_DIR}/checked)
add_test(NAME checked-build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checked-build.sh ${PROJECT_SOURCE_DIR} ${checked})
set_tests_properties(checked-build PROPERTIES FIXTURES_SETUP checked RUN_SERIAL ON TIMEOUT 3600)

function(unit_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;USES")
  add_executable(${name} EXCLUDE_FROM_ALL ${program_SOURCES})
  target_link_libraries(${name} PRIVATE ${program_USES} Catch2::Catch2WithMain rapidcheck)
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
  # RapidCheck uses std::aligned_storage.
  target_compile_options(${name} PRIVATE -O0 -Wno-deprecated-declarations)
endfunction()

# Compilers and clang-tidy spend most of their time in the libraries' headers. So ctest runs all modules' tests from one
# program, and clang-tidy reads all modules as one file.
file(GLOB_RECURSE unit_files CONFIGURE_DEPENDS *_test.cpp)
unit_test_program(unit-tests SOURCES ${unit_files} USES cli runner-pod)
add_custom_target(checks DEPENDS unit-tests)

file(GLOB_RECURSE module_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/*.cpp)
list(FILTER module_files EXCLUDE REGEX "/(util/json|io/asio)\\.cpp$")
add_library(all-modules OBJECT EXCLUDE_FROM_ALL ${module_files})
target_link_libraries(all-modules PRIVATE cli runner-pod)
target_compile_definitions(all-modules PRIVATE INTERLINK_VERSION="${PROJECT_VERSION}" SPDLOG_USE_STD_FORMAT)

get_property(modules GLOBAL PROPERTY interlink_modules)
foreach(file IN LISTS unit_files)
  cmake_path(RELATIVE_PATH file OUTPUT_VARIABLE path)
  module_of(module ${path} "${modules}")
  if(NOT module)
    message(FATAL_ERROR "test/${path} lies in no directory that mirrors a module of lib/")
  endif()
  modules_included_by(included ${file} "${modules}")
  list(APPEND tests_of_${module} ${file})
  list(APPEND tested_with_${module} ${module} ${included})
endforeach()

foreach(module IN LISTS modules)
  if(NOT tests_of_${module})
    continue()
  endif()
  string(REPLACE / - name ${module})
  list(TRANSFORM tested_with_${module} REPLACE / - OUTPUT_VARIABLE libraries)
  unit_test_program(test-${name} SOURCES ${tests_of_${module}} USES ${libraries})
  # Catch2 knows a file by its name alone, so no two modules should have test files of one name.
  # A file's tag would select its hidden cases too, which are for a visible case to run in a namespace.
  list(TRANSFORM tests_of_${module} REPLACE "^.*/(.*)\\.cpp$" "[#\\1]~[.]" OUTPUT_VARIABLE tags)
  list(JOIN tags "," tags)
  add_test(NAME unit.${name} COMMAND ${CMAKE_COMMAND} -E env ${checked}/bin/unit-tests --filenames-as-tags ${tags})
  set_tests_properties(unit.${name} PROPERTIES FIXTURES_REQUIRED checked TIMEOUT 600)
endforeach()
if(NOT INTERLINK_SANITIZE)
  # For long runs of the simulation.
  target_compile_options(test-daemon-jobs-state PRIVATE -O2)
endif()

if(INTERLINK_SANITIZE)
  add_executable(fuzz fuzz/targets.cpp)
  target_link_libraries(fuzz PRIVATE agent cli-serve runner-pod)
  target_include_directories(fuzz PRIVATE .)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  add_dependencies(checks fuzz)
endif()
foreach(target http bodies quantity journal condor config image link spdy watch pod packet packet_link resolver)
  add_test(NAME fuzz.${target} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run.sh ${checked}/bin/fuzz ${target} -seed=1 -runs=3000)
  set_tests_properties(fuzz.${target} PROPERTIES FIXTURES_REQUIRED checked TIMEOUT 300)
endforeach()

add_test(NAME lint.style COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lint.sh style)
add_test(NAME lint.tidy COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lint.sh tidy ${checked})
# Its longest file takes one core, so it starts first and the unit tests run beside it.
set_tests_properties(lint.tidy PROPERTIES FIXTURES_REQUIRED checked COST 1000 TIMEOUT 3600)

# The tests mostly wait for HTCondor, so there are more workers than cores.
add_test(NAME e2e COMMAND python3 -B -m pytest --numprocesses 5 --dist worksteal -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
set_tests_properties(e2e PROPERTIES RUN_SERIAL ON TIMEOUT 3600 ENVIRONMENT INTERLINK_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
