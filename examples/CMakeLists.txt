# The C examples, built into examples/ of the build folder.
function(add_example name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE texelrt::texelrt m ${ARGN})
endfunction()

add_example(first)
add_example(custom_operator)

find_package(PNG QUIET)
find_library(OPENCL_LIBRARY NAMES OpenCL libOpenCL.so.1)
if(PNG_FOUND)
  add_example(classify PNG::PNG)
endif()
if(PNG_FOUND AND OPENCL_LIBRARY)
  add_example(upscale PNG::PNG ${OPENCL_LIBRARY})
  target_include_directories(upscale SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
endif()
