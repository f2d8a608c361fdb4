"""A stand-in for a GPU. It computes on the CPU, but PyTorch takes it for another device, and it is as strict as one.

Its tensors cannot be read as NumPy arrays, or meet tensors that are on the CPU.
"""

from collections import Counter

import torch
from torch.utils import _pytree as tree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

NAME = "cpu:1"
aten = torch.ops.aten
CROSSINGS = {aten.copy_, aten._to_copy, aten.index, aten.index_put_}


class Remote(torch.Tensor):
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=NAME, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise RuntimeError("The accelerator is gone.")


class Accelerator(TorchDispatchMode):
    """While it is entered, `NAME` is a device. `calls` counts the operations that ran there.

    It can round the factors of single-precision products as CUDA's TF32 does, or lack double precision as MPS does.
    """

    def __init__(self, rounds_factors=False, has_double=True):
        super().__init__()
        self.rounds_factors, self.has_double = rounds_factors, has_double
        self.calls = Counter()

    def __enter__(self):
        # Otherwise a module that is moved here would keep its parameters' class.
        torch.__future__.set_overwrite_module_params_on_conversion(True)
        return super().__enter__()

    def __exit__(self, *error):
        torch.__future__.set_overwrite_module_params_on_conversion(False)
        return super().__exit__(*error)

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        options = options or {}
        tensors = [leaf for leaf in tree.tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        reads_remote, device = any(isinstance(tensor, Remote) for tensor in tensors), options.get("device")
        gives_remote = reads_remote if device is None else str(device) == NAME
        if not (reads_remote or gives_remote):
            return operation(*arguments, **options)
        if operation.overloadpacket not in CROSSINGS and any(t.ndim and not isinstance(t, Remote) for t in tensors):
            raise RuntimeError(f"{operation} got tensors on two devices.")
        self.calls[operation.overloadpacket.__name__] += 1
        held, held_options = tree.tree_map_only(Remote, lambda tensor: tensor.held, (arguments, options))
        if self.rounds_factors and operation.overloadpacket in (aten.mm, aten.bmm) and held[0].dtype == torch.float32:
            held = [(factor.view(torch.int32) & -(2**13)).view(torch.float32) for factor in held]
        result = operation(*held, **held_options | ({} if device is None else {"device": torch.device("cpu")}))
        if not gives_remote:
            return result
        if not self.has_double and getattr(result, "dtype", None) == torch.float64:
            raise TypeError(f"{operation} needs double precision.")
        return return_and_correct_aliasing(
            operation, arguments, options, tree.tree_map_only(torch.Tensor, Remote, result)
        )
