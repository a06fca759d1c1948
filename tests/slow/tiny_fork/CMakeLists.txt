# As the fork's does, it clones a library while it builds.
cmake_minimum_required(VERSION 3.26)
project(tiny CXX)
set(FETCHCONTENT_BASE_DIR ${CMAKE_SOURCE_DIR}/.deps)
find_program(PATCH_EXECUTABLE patch REQUIRED)
include(FetchContent)
set(CUTLASS_REVISION "v4.4.2")
FetchContent_Declare(
  cutlass
  GIT_REPOSITORY https://github.com/nvidia/cutlass.git
  GIT_TAG ${CUTLASS_REVISION}
  GIT_SHALLOW TRUE)
FetchContent_MakeAvailable(cutlass)
# This one has a submodule entry that its .gitmodules does not list. It is patched at each configure.
FetchContent_Declare(
  attention
  GIT_REPOSITORY https://github.com/lab/attention.git
  GIT_TAG v1
  GIT_SUBMODULES csrc/cutlass
  PATCH_COMMAND ${PATCH_EXECUTABLE} --batch --forward -p1 -i ${CMAKE_SOURCE_DIR}/volta.patch)
FetchContent_MakeAvailable(attention)
file(READ ${attention_SOURCE_DIR}/csrc/cutlass/cutlass.h HEADER)
if("9.0" IN_LIST CUDA_ARCHS)
  FetchContent_Declare(flashmla GIT_REPOSITORY https://github.com/vllm-project/FlashMLA GIT_TAG v1)
  FetchContent_MakeAvailable(flashmla)
endif()
if(STOP_ONCE AND NOT EXISTS ${CMAKE_SOURCE_DIR}/stopped)
  file(TOUCH ${CMAKE_SOURCE_DIR}/stopped)
  message(FATAL_ERROR "It stops after its clones.")
endif()
# A library that CMake links to another and installs, which is where an RPATH gets an empty entry.
add_library(linked SHARED operators.cpp)
add_library(installed SHARED operators.cpp)
target_link_libraries(installed linked)
install(TARGETS installed DESTINATION ${CMAKE_SOURCE_DIR}/vllm)
if(DEFINED GREETING)
  file(WRITE ${CMAKE_SOURCE_DIR}/vllm/greeting.py "GREETING = '${GREETING}'")
endif()
