"""Calls between separately compiled functions, by address.

A function that is called by address need not be compiled until some catalogue needs it.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils, types

from sfpymc.likelihood._kernel.lanes import intrinsic


@intrinsic
def call_at(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the numba C function at an integer address, with a tuple of arguments of its types."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(context.get_value_type(types.void), [x.type for x in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.void(types.intp, arguments), emit


def linked_address(symbol: str, address: int) -> Callable[[], int]:
    """Return a function for compiled code that gives this address.

    The code holds only the symbol's name, so it can be cached for another process.
    """
    llvmlite.binding.add_symbol(symbol, address)

    @intrinsic
    def find(typing: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(ir.VoidType(), [])
            function = cgutils.get_or_insert_function(builder.module, kind, symbol)
            return builder.ptrtoint(function, cgutils.intp_t)

        return types.intp(), emit

    return find
