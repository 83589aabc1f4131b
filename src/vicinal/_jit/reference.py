"""NamedTuples as kernels hold them: by their address.

Numba would copy every field of every array in a tuple at each mention of it, and pass each as an
argument of its own. Removing those copies again is much of what compiling would cost.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"&{target}")

    def field(self, name: str) -> Any:
        """The type of a field."""
        return by_reference(self.target[self.target.fields.index(name)])


def by_reference(kind: Any) -> Any:
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        whole = manager.lookup(kind.target).get_value_type()
        super().__init__(manager, kind, whole.as_pointer())
        self._size = cpu_target.target_context.get_abi_sizeof(whole)

    def from_argument(self, builder: Any, value: Any) -> Any:
        if "alwaysinline" not in builder.function.attributes:
            # No store changes a field, so each may be read ahead of the loops that use it.
            value.add_attribute("noalias")
            value.attributes.dereferenceable = self._size
        return value


@unbox(Reference)
def _unbox(kind: Reference, python_object: Any, unboxer: Any) -> NativeValue:
    whole = unboxer.unbox(kind.target, python_object)
    address = cgutils.alloca_once_value(unboxer.builder, whole.value)
    return NativeValue(address, whole.is_error, whole.cleanup)


@lower_getattr_generic(Reference)
def _get_field(context: Any, builder: Any, kind: Reference, value: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, value, 0, kind.target.fields.index(name))
    return address if isinstance(kind.field(name), Reference) else builder.load(address)
