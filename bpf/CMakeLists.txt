# The programs are compiled once and embedded in the daemon as a libbpf skeleton.
find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin REQUIRED)
find_program(LLVM_STRIP NAMES llvm-strip REQUIRED)

set(flags -target bpf -mcpu=v3 -std=gnu17 -O2 -g -fno-strict-aliasing -Wall -Wextra
          -Wno-missing-field-initializers -I${PROJECT_SOURCE_DIR}/include
          -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=${PROJECT_SOURCE_DIR}
          -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
if(DIELB_WERROR)
  list(APPEND flags -Werror)
endif()

file(GLOB headers CONFIGURE_DEPENDS *.h ${PROJECT_SOURCE_DIR}/include/dielb/*.h)
add_custom_command(
  OUTPUT dielb.skel.h dielb.bpf.o
  COMMAND ${BPF_CLANG} ${flags} -c ${CMAKE_CURRENT_SOURCE_DIR}/dielb.bpf.c -o dielb.bpf.o
  COMMAND ${LLVM_STRIP} -g dielb.bpf.o
  COMMAND ${BPFTOOL} gen skeleton dielb.bpf.o name programs > dielb.skel.h
  DEPENDS dielb.bpf.c ${headers})
add_custom_target(bpf_skeleton DEPENDS dielb.skel.h)
