cmake_minimum_required(VERSION 3.16)
project(texelrt VERSION 0.1.0 LANGUAGES C)

option(TEXELRT_WERROR "Treat warnings as errors" OFF)
option(TEXELRT_TESTS "Build the unit tests, if cmocka is found" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes $<$<BOOL:${TEXELRT_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
find_path(OPENCL_INCLUDE_DIR CL/cl_icd.h)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT OPENCL_INCLUDE_DIR OR NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "The OpenCL and xxHash headers are needed: apt-get install opencl-c-headers libxxhash-dev")
endif()

# Each src/**/NAME.cl becomes `const char tx_cl_NAME[]`.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE skeletons CONFIGURE_DEPENDS src/*.cl)
foreach(skeleton IN LISTS skeletons)
  get_filename_component(name ${skeleton} NAME_WE)
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.c)
  add_custom_command(
    OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${skeleton} -DOUTPUT=${embedded} -DSYMBOL=tx_cl_${name} -P
            ${CMAKE_CURRENT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${skeleton} cmake/embed.cmake)
  list(APPEND library_sources ${embedded})
endforeach()

add_library(texelrt_objects OBJECT ${library_sources})
target_include_directories(texelrt_objects PRIVATE include src)
target_include_directories(texelrt_objects SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

add_library(texelrt_static STATIC $<TARGET_OBJECTS:texelrt_objects>)
add_library(texelrt_shared SHARED $<TARGET_OBJECTS:texelrt_objects>)
foreach(library texelrt_static texelrt_shared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME texelrt)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE m ${CMAKE_DL_LIBS} Threads::Threads)
endforeach()

add_subdirectory(cli)

find_library(CMOCKA_LIBRARY cmocka)
if(TEXELRT_TESTS AND CMOCKA_LIBRARY)
  enable_testing()
  file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
  foreach(source IN LISTS unit_tests)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
    target_include_directories(${name} PRIVATE src)
    target_include_directories(${name} SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
    target_link_libraries(${name} PRIVATE texelrt_static ${CMOCKA_LIBRARY} m Threads::Threads)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()
