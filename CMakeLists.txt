cmake_minimum_required(VERSION 3.18)
project(dielb VERSION 0.1.0 LANGUAGES C)

option(DIELB_TESTS "Build the tests and the benchmarks" OFF)
option(DIELB_WERROR "Treat warnings as errors" OFF)
option(DIELB_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/module.cmake)

add_compile_definitions(_GNU_SOURCE DIELB_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -fstack-protector-strong)
include_directories(include src)
if(DIELB_WERROR)
  add_compile_options(-Werror)
endif()
if(DIELB_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

dielb_add_folders(bpf src/* man tools/package)
if(DIELB_TESTS)
  enable_testing()
  dielb_add_folders(tests/* tools/bench)
endif()
