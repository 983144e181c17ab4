# Sets `out` to the one of `modules` that a path below lib/ or test/ lies in; empty if there is none.
function(module_of out path modules)
  while(path AND NOT path IN_LIST modules)
    cmake_path(GET path PARENT_PATH path)
  endwhile()
  set(${out} "${path}" PARENT_SCOPE)
endfunction()

# Sets `out` to those of `modules` whose headers the file includes itself.
function(modules_included_by out file modules)
  file(STRINGS ${file} headers REGEX "^#include \"")
  list(TRANSFORM headers REPLACE "^#include \"([^\"]+)\".*" "\\1")
  set(included "")
  foreach(header IN LISTS headers)
    module_of(module ${header} "${modules}")
    list(APPEND included ${module})
  endforeach()
  set(${out} "${included}" PARENT_SCOPE)
endfunction()
