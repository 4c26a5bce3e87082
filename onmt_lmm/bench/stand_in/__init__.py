"""A stand-in for a CUDA device, so that the GPU's code runs where there is none.

Its tensors are in the host's memory, and are labelled `cuda:0` except while an operator runs on
them. So torch's own CUDA autocast, autograd and loss scaler run, with real values, and so do CUDA
graphs. It shows nothing of real kernels, cuDNN, NCCL or speed. A process that has started it cannot
stop it.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial, wraps
from pathlib import Path
from types import FrameType
from typing import Any, Callable
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from onmt_lmm.bench.stand_in import graphs, kernels
from onmt_lmm.errors import InputError

# How often the host would have waited, by ("upload" or "read", the file and line that caused it).
waits: Counter[tuple[str, str]] = Counter()

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_ANY_DEVICES = {"copy_", "_pack_padded_sequence", "_has_compatible_shallow_copy_type"}
_READS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "unique_dim", "bincount"}
_READS |= {"_unique2", "unique_consecutive"}
_FILLS = {"masked_fill", "masked_fill_", "index_fill", "index_fill_"}  # They read a tensor's value.


def build(folder: Path | str) -> Path:
    """Returns the compiled part, which is kept in the folder."""
    source, root = Path(__file__).with_name("device.cpp"), Path(torch.__file__).parent
    key = hashlib.sha256(source.read_bytes() + f"{root} {torch.__version__}".encode()).hexdigest()
    library = Path(folder, f"{key[:16]}.so")
    if not library.exists():
        partial_file = library.with_suffix(f".{os.getpid()}")
        flags: list[Any] = [
            *("-std=c++20", "-shared", "-fPIC", "-o", partial_file),
            f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}",
            *(f"-I{root}/include", f"-I{root}/include/torch/csrc/api/include"),
            *(f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc10", "-ltorch_cpu"),
        ]
        try:
            subprocess.run(["g++", source, *flags], check=True, capture_output=True, text=True)
        except OSError as error:
            raise InputError("the stand-in for a GPU needs g++. Install that first.") from error
        except subprocess.CalledProcessError as error:
            said = error.stderr[:300]
            raise InputError(f"g++ could not build the stand-in for a GPU: {said}") from error
        partial_file.rename(library)
    return library


def _wait(kind: str) -> None:
    graphs.refuse(kind)
    if torch.cuda.get_sync_debug_mode() == "error":
        raise RuntimeError("called a synchronizing CUDA operation")
    frame: FrameType | None = sys._getframe()
    while frame and not re.match(r"onmt(?!_lmm\.bench)", frame.f_globals["__name__"]):
        frame = frame.f_back
    waits[kind, f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else ""] += 1


class _Device(TorchDispatchMode):
    def __init__(self, label: Callable[[ctypes.c_void_p, bool], None]) -> None:
        super().__init__()
        self._label = label

    def _relabel(self, tensors: Iterable[Tensor], cuda: bool) -> None:
        for tensor in tensors:
            self._label(ctypes.c_void_p(tensor._cdata), cuda)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        given = tree_leaves((args, kwargs))
        tensors = [each for each in given if isinstance(each, Tensor)]
        on_gpu = [tensor for tensor in tensors if tensor.is_cuda]
        targets = [each.type for each in given if isinstance(each, torch.device)]
        if kwargs.pop("pin_memory", None):
            pinned = operator(*args, **kwargs)
            pinned.pinned = True
            return pinned
        if not (on_gpu or "cuda" in targets):
            return operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        if name not in _ANY_DEVICES and operator.has_kernel_for_dispatch_key(_COMPOSITE):
            with self:  # Inference mode hands over whole layers.
                return operator._op_dk(_COMPOSITE, *args, **kwargs)
        cuda = args[0].is_cuda if name == "copy_" else "cpu" not in targets
        _check(name, args, kwargs, tensors, cuda)
        if targets:
            kwargs["device"] = torch.device("cpu")
        if graph := graphs.capturing():
            graph.borrow(on_gpu)
        self._relabel(on_gpu, False)
        try:
            found = kernels.run(operator, args, kwargs)
        finally:
            self._relabel(on_gpu, True)
        results = [each for each in tree_leaves(found) if isinstance(each, Tensor)]
        self._relabel(results[:1] if name == "_pack_padded_sequence" else results, cuda)
        if graph:
            graph.record(operator, args, kwargs, found)
        return found


def _check(name: str, args: Any, kwargs: Any, tensors: list[Tensor], cuda: bool) -> None:
    """Counts the waits of an operator, and refuses what CUDA refuses."""
    if name in ("_to_copy", "copy_"):
        source, host = args[name == "copy_"], args[0] if args[0].is_cpu else tensors[-1]
        eager = kwargs.get("non_blocking") or args[2:] == (True,)
        if source.is_cuda != cuda:
            graphs.refuse("copy between the host and the device")
            if not (eager and hasattr(host, "pinned")):
                _wait("upload" if cuda else "read")
    elif name in _INDEXING and args[0].is_cuda:
        for index in (each for each in args[1] if each is not None):
            if index.is_cpu or index.dtype == torch.bool:
                _wait("upload" if index.is_cpu else "read")
    elif (
        name in _READS
        or (name == "repeat_interleave" and not kwargs)
        or (name in _FILLS and getattr(args[-1], "is_cuda", False))
    ):
        _wait("read")
    elif name not in _ANY_DEVICES:
        mixed = any(t.is_cuda for t in tensors) and any(t.is_cpu and t.dim() for t in tensors)
        if mixed and not name.endswith("_like"):
            raise RuntimeError(f"{name} was given tensors on two devices")


def _tensor(
    make: Callable[..., Tensor], data: Any, *, device: Any = None, **options: Any
) -> Tensor:
    return make(data, **options).to(device or "cpu")


def _with_tensors(index: Any) -> tuple:
    """torch would make these on the device, and out of a dispatch mode's sight."""
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(torch.tensor(part) if isinstance(part, list) else part for part in parts)


def _use_plain_attention() -> None:
    """Also for a caller that turns the fused kernels on, and gives them a mask and `is_causal`."""
    os.environ["TORCH_CUDNN_SDPA_DEPRIORITIZED"] = "1"  # Or attention asks for its version.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    patch("torch.backends.cuda.sdp_kernel", lambda **_: nullcontext()).start()
    name = "scaled_dot_product_attention"
    attend = getattr(torch.nn.functional, name)

    def plain(*given: Any, **options: Any) -> Tensor:
        if len(given) > 3 and given[3] is not None and options.pop("is_causal", False):
            lengths = given[0].size(-2), given[1].size(-2)
            given = *given[:3], given[3].expand(-1, -1, *lengths).tril(), *given[4:]
        return attend(*given, **options)

    for module in [*sys.modules.values()]:  # Some have imported the name.
        if getattr(module, "__dict__", {}).get(name) is attend and module is not torch._C._nn:
            setattr(module, name, plain)


def start(library: Path | str) -> None:
    import torch._dynamo  # Optimisers import it, and it would ask about the device.

    compiled = ctypes.PyDLL(str(library))
    compiled.install()
    read, write, tolist, save = Tensor.__getitem__, Tensor.__setitem__, Tensor.tolist, torch.save

    @wraps(read)
    def select(tensor: Tensor, index: Any) -> Tensor:
        return read(tensor, _with_tensors(index) if tensor.is_cuda else index)

    @wraps(write)
    def assign(tensor: Tensor, index: Any, value: Any) -> None:
        if tensor.is_cuda and not torch.is_tensor(value):
            if any(torch.is_tensor(part) and part.dim() for part in tree_leaves(index)):
                graphs.refuse("upload the number that is put at an index")
            value = torch.full((), value, dtype=tensor.dtype, device=tensor.device)
        write(tensor, _with_tensors(index) if tensor.is_cuda else index, value)

    def new_tensor(like: Tensor, data: Any, **options: Any) -> Tensor:
        return torch.tensor(data, **{"dtype": like.dtype, "device": like.device, **options})

    answers: dict[str, Any] = {"is_available": True, "device_count": 1, "current_device": 0}
    answers |= {"is_bf16_supported": True, "mem_get_info": (16 << 30, 16 << 30)}
    answers |= dict.fromkeys(["_lazy_init", "set_device"])
    answers |= {"get_rng_state": torch.zeros(16, dtype=torch.uint8), "set_rng_state": None}
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    vars(torch.cuda).update(graphs.API)
    patch.multiple(
        Tensor,
        __getitem__=select,
        __setitem__=assign,
        new_tensor=new_tensor,
        tolist=wraps(tolist)(lambda tensor: tolist(tensor.cpu())),
    ).start()
    patch.multiple(
        torch,
        tensor=partial(_tensor, torch.tensor),
        save=lambda value, file: save(tree_map_only(Tensor, Tensor.cpu, value), file),
    ).start()
    torch.backends.cudnn.enabled = False
    _use_plain_attention()
    torch.autograd.set_multithreading_enabled(False)  # A dispatch mode belongs to its thread.
    _Device(compiled.label).__enter__()
