# Makes a static library from lib/PATH/*.cpp and from the SUBDIRECTORIES below it. Its target is the path with dashes.
# USES names every other module whose headers it includes. The build fails if it includes more, or less.
function(interlink_module path)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SUBDIRECTORIES;USES;LIBRARIES")
  check_layers(${path} ${module_USES})
  string(REPLACE / - target ${path})

  list(TRANSFORM module_SUBDIRECTORIES PREPEND ${path}/)
  set(files "")
  foreach(directory ${path} ${module_SUBDIRECTORIES})
    file(GLOB found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/${directory}/*.[ch]pp)
    list(APPEND files ${found})
  endforeach()
  set_property(GLOBAL APPEND PROPERTY interlink_modules ${path})

  set(checked ${CMAKE_CURRENT_BINARY_DIR}/${target}.includes-checked)
  add_custom_command(
    OUTPUT ${checked}
    COMMAND ${CMAKE_COMMAND} -DMODULE=${path} "-DUSES=${module_USES}" "-DFILES=${files}"
            -DMODULES_FILE=${PROJECT_BINARY_DIR}/modules.txt -P ${PROJECT_SOURCE_DIR}/cmake/check-includes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${checked}
    DEPENDS ${files}
    COMMENT "Checking the includes of ${path}"
    VERBATIM)
  set_property(GLOBAL APPEND PROPERTY interlink_include_checks ${checked})

  add_library(${target} STATIC ${files})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/lib)
  list(TRANSFORM module_USES REPLACE / -)
  target_link_libraries(${target} PUBLIC boost ${module_USES} PRIVATE ${module_LIBRARIES})
endfunction()

# To be called after the last module. Makes the target check-includes.
function(interlink_finish_modules)
  get_property(modules GLOBAL PROPERTY interlink_modules)
  file(WRITE ${PROJECT_BINARY_DIR}/modules.txt "${modules}")
  get_property(checks GLOBAL PROPERTY interlink_include_checks)
  add_custom_target(check-includes ALL DEPENDS ${checks})
endfunction()

# The daemon and the runner are on different machines, so neither uses the other, and `common` uses neither.
function(check_layers path)
  set(common_may_use common)
  set(daemon_may_use common daemon)
  set(runner_may_use common runner)
  set(agent_may_use common daemon agent)
  set(cli_may_use common daemon agent cli)
  string(REGEX REPLACE "/.*" "" layer ${path})
  foreach(used IN LISTS ARGN)
    string(REGEX REPLACE "/.*" "" used_layer ${used})
    if(NOT used_layer IN_LIST ${layer}_may_use)
      message(FATAL_ERROR "${path} may not use ${used}")
    endif()
    string(REPLACE / - used_target ${used})
    if(NOT TARGET ${used_target})
      message(FATAL_ERROR "${path} uses ${used}, which must be listed before it, so that no two use each other")
    endif()
  endforeach()
endfunction()
