"""A second package in a folder of the same source, as other forks have."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="tiny-attention",
    version="1.0",
    packages=["tiny_attention"],
    ext_modules=[CppExtension("tiny_attention_cuda", ["attention.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
