find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin REQUIRED)
find_program(LLVM_STRIP NAMES llvm-strip REQUIRED)

# Compiles this folder's NAME.bpf.c into NAME.skel.h, a libbpf skeleton called TYPE that embeds it.
# Further arguments are the headers that it reads.
function(dielb_bpf_skeleton name type)
  set(flags -target bpf -mcpu=v3 -std=gnu17 -O2 -g -fno-strict-aliasing -Wall -Wextra
            -Wno-missing-field-initializers -I${PROJECT_SOURCE_DIR}/include
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=${PROJECT_SOURCE_DIR}
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
  if(DIELB_WERROR)
    list(APPEND flags -Werror)
  endif()
  add_custom_command(
    OUTPUT ${name}.skel.h ${name}.bpf.o
    COMMAND ${BPF_CLANG} ${flags} -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.bpf.o
    COMMAND ${LLVM_STRIP} -g ${name}.bpf.o
    # Generated code is not ours to lint.
    COMMAND echo // NOLINTBEGIN > ${name}.skel.h
    COMMAND ${BPFTOOL} gen skeleton ${name}.bpf.o name ${type} >> ${name}.skel.h
    COMMAND echo // NOLINTEND >> ${name}.skel.h
    DEPENDS ${name}.bpf.c ${ARGN})
  add_custom_target(${name}_skeleton DEPENDS ${name}.skel.h)
endfunction()

function(dielb_use_skeleton target name)
  get_target_property(folder ${name}_skeleton BINARY_DIR)
  add_dependencies(${target} ${name}_skeleton)
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()
