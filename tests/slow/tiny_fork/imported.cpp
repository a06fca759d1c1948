// As the fork's FlashQLA: it is imported during the build, and needs the C++ library of the compiler that made it.
#include <Python.h>

#include <iostream>

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_sm70_imported", nullptr, -1, nullptr};

PyMODINIT_FUNC PyInit__sm70_imported() {
  std::cout << std::flush;
  return PyModule_Create(&module);
}
