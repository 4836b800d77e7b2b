# ONNX Runtime's plug-in. It sees only the public header, and has a copy of the library inside.
file(GLOB provider_sources CONFIGURE_DEPENDS *.c)
keep_for_this_system(provider_sources)
add_library(texelrt_provider SHARED ${provider_sources})
set_target_properties(texelrt_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(texelrt_provider PRIVATE texelrt_static Threads::Threads)
if(NOT WIN32 AND NOT APPLE) # elsewhere a symbol is bound to its own library
  target_link_options(texelrt_provider PRIVATE LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
