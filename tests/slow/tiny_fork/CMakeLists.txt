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
find_program(PATCH_EXECUTABLE patch REQUIRED)
