# A project that uses an installed texelrt. tests/package/test_install.py copies it, with examples/first.c, out of the tree.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)
find_package(texelrt 0.1 REQUIRED)

add_executable(first first.c)
target_link_libraries(first PRIVATE texelrt::texelrt)
add_executable(fused fused.cpp)
target_link_libraries(fused PRIVATE texelrt::static)
target_compile_options(fused PRIVATE -Wall -Wextra -pedantic -Werror)
