# find_package(texelrt) gives texelrt::texelrt, which is the shared library, and texelrt::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/texelrt-targets.cmake)
