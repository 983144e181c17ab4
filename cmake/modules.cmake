# Makes a static library from lib/NAME/*.cpp. A module sees only the modules that it USES, directly or
# through them: each gets an include folder of its own, holding one link to its sources.
function(interlink_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;LIBRARIES")
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/${name}/*.cpp)
  set(includes ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${includes})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/lib/${name} ${includes}/${name} SYMBOLIC)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${includes})
  target_link_libraries(${name} PUBLIC boost ${module_USES} PRIVATE ${module_LIBRARIES})
endfunction()
