// As the fork's sampler: no Python module, and it calls a function that older drivers lack.
extern "C" int cuFuncGetName(const char **name, void *function);

int name_of(const char **name, void *function) { return cuFuncGetName(name, function); }
