find_package(PkgConfig REQUIRED)

# Adds every folder that matches a pattern and has a CMakeLists.txt.
function(dielb_add_folders)
  foreach(pattern ${ARGN})
    file(GLOB lists CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${pattern}/CMakeLists.txt)
    foreach(list ${lists})
      get_filename_component(folder ${list} DIRECTORY)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

# Makes the library dielb_NAME from this folder's C files, less main.c.
#   USES: other modules    PACKAGES: pkg-config names    LIBRARIES: plain libraries
function(dielb_module name)
  cmake_parse_arguments(ARG "" "" "USES;PACKAGES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  list(TRANSFORM ARG_USES PREPEND dielb_)
  add_library(dielb_${name} STATIC ${sources})
  target_link_libraries(dielb_${name} PUBLIC ${ARG_USES} ${ARG_LIBRARIES})
  foreach(package ${ARG_PACKAGES})
    pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
    target_link_libraries(dielb_${name} PUBLIC PkgConfig::${package})
  endforeach()
endfunction()
