# The libFuzzer targets, over a build of the library with ASan and UBSan. scripts/fuzz builds and runs them.
cmake_minimum_required(VERSION 3.16)
project(texelrt_fuzz LANGUAGES C)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(TEXELRT_TESTS OFF CACHE BOOL "")
set(TEXELRT_EXAMPLES OFF CACHE BOOL "")
add_compile_definitions(_XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64 TX_SEPARATE_ALLOCATIONS)
add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
add_subdirectory(${root} library EXCLUDE_FROM_ALL)

add_executable(fuzz_onnx fuzz_onnx.c mutate_wire.c)
add_executable(fuzz_npy fuzz_npy.c ${root}/cli/formats/npy.c ${root}/cli/formats/array.c
  ${root}/cli/support/files.c ${root}/cli/support/print.c)
target_include_directories(fuzz_npy PRIVATE ${root}/cli)
add_executable(fuzz_cache fuzz_cache.c)
add_executable(fuzz_compiled fuzz_compiled.c)
foreach(target fuzz_onnx fuzz_npy fuzz_cache fuzz_compiled)
  target_include_directories(${target} PRIVATE ${root}/src)
  target_link_libraries(${target} PRIVATE texelrt_static m)
endforeach()
