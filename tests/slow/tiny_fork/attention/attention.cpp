#include <Python.h>

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny_attention_cuda", nullptr, -1, nullptr};

PyMODINIT_FUNC PyInit_tiny_attention_cuda() { return PyModule_Create(&module); }
