# The program that tests/devices/test_stress.py drives. It needs no cmocka, so that it builds wherever the library does.
file(GLOB stress_sources CONFIGURE_DEPENDS *.c)
add_executable(stress ${stress_sources})
set_target_properties(stress PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(stress PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(stress SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(stress PRIVATE texelrt_static m ${CMAKE_DL_LIBS} Threads::Threads)
foreach(function malloc calloc realloc free pthread_create dlsym tx_arena_array tx_arena_copy tx_arena_format
                 tx_arena_grow tx_cl_system_devices)
  target_link_options(stress PRIVATE LINKER:--wrap=${function})
endforeach()
