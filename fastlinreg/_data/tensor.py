"""PyTorch's tensors, as NumPy arrays on the same memory. PyTorch is not imported here."""

import sys

from fastlinreg._data.matrix import BFLOAT16, is_instance
from fastlinreg._types import Data


def without_torch(data: Data, name: str) -> Data:
    """Return a tensor as an array, whose dtype may be `BFLOAT16`, and anything else as it is."""
    if not is_instance(data, "torch", "Tensor"):
        return data
    torch = sys.modules["torch"]
    if data.device.type != "cpu":
        raise TypeError(f"{name} is a tensor on the device {data.device}, but fits run on the CPU. Pass {name}.cpu().")
    if data.layout != torch.strided:
        raise TypeError(
            f"{name} is a tensor with the layout {data.layout}. Pass {name}.to_dense(), or a SciPy sparse array."
        )
    tensor = data.detach().resolve_conj().resolve_neg()  # Only a lazily conjugated or negated tensor is copied.
    if tensor.dtype == torch.bfloat16:
        # Empty arrays are passed on to NumPy's own functions, which need a dtype that they know.
        return tensor.view(torch.int16).numpy().view(BFLOAT16) if tensor.numel() else tensor.float().numpy()
    try:
        return tensor.numpy()
    except TypeError:
        cure = "dequantize" if tensor.is_quantized else "float"
        raise TypeError(f"{name} is a tensor of {tensor.dtype}, which cannot be read. Pass {name}.{cure}().") from None
