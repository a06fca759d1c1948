"""A tiny source tree that builds as llama.cpp does."""

TREE = {
    "main.c": "int main() {}",
    "kernel.cu": "__global__ void add(float *x) { *x += 1; }\nvoid run(float *x) { add<<<1, 1>>>(x); }",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(fork C CXX CUDA)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
        set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
        add_library(ggml-cuda MODULE kernel.cu)
        add_executable(llama-server main.c)
        add_dependencies(llama-server ggml-cuda)
    """,
}
