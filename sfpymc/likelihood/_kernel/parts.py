"""Compile the kernel's inner functions as parts of their caller, which halves its compile time.

numba optimises every function and makes machine code of it, and then does so again inside each of
its callers. The kernel has two hundred functions, nested eight deep, that Python never calls. With
`AsPart`, only the outermost function is optimised and made into machine code.

The pipeline class is numba's way to extend its compiler, but the library's methods are internals.
`tests/inference/test_internals.py` checks them. Run it before you raise the upper bound on numba.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Part(JITCodeLibrary):
    """A function's LLVM code, which can only be linked into that of another function."""

    @property
    def codegen(self) -> Any:
        # Without machine code there is no place for the Python objects that the code could use.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        # numba would set up its passes anew for each function that is only declared.
        module.data_layout = self._codegen._data_layout
        defined = [function for function in module.functions if not function.is_declaration]
        super()._optimize_functions(SimpleNamespace(functions=defined))

    def _optimize_final_module(self) -> None:
        """Leave that to the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class AsPart(Compiler):
    """numba's compiler, for a function that only compiled code calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
