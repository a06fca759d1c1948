#include <Python.h>
#include <cuda_runtime.h>

#include <iostream>

void awq_moe_gemm_sm70(float *values);

static PyObject *gemm(PyObject *, PyObject *) {
  awq_moe_gemm_sm70(nullptr);
  std::cout << std::flush;
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"gemm", gemm, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
