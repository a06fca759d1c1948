# As the fork's does, it clones a library while it builds.
cmake_minimum_required(VERSION 3.26)
project(tiny NONE)
include(FetchContent)
set(CUTLASS_REVISION "v4.4.2")
FetchContent_Declare(
  cutlass
  GIT_REPOSITORY https://github.com/nvidia/cutlass.git
  GIT_TAG ${CUTLASS_REVISION}
  GIT_SHALLOW TRUE)
FetchContent_MakeAvailable(cutlass)
# This one has a submodule entry that its .gitmodules does not list.
FetchContent_Declare(
  attention
  GIT_REPOSITORY https://github.com/lab/attention.git
  GIT_TAG v1
  GIT_SUBMODULES csrc/cutlass)
FetchContent_MakeAvailable(attention)
file(READ ${attention_SOURCE_DIR}/csrc/cutlass/cutlass.h HEADER)
if("9.0" IN_LIST CUDA_ARCHS)
  FetchContent_Declare(flashmla GIT_REPOSITORY https://github.com/vllm-project/FlashMLA GIT_TAG v1)
  FetchContent_MakeAvailable(flashmla)
endif()
find_program(PATCH_EXECUTABLE patch REQUIRED)
if(DEFINED GREETING)
  file(WRITE ${CMAKE_SOURCE_DIR}/vllm/greeting.py "GREETING = '${GREETING}'")
endif()
