"""The tensor that an operator reduces, and over which axes. Each function is the rule for some operators."""

import math
from collections.abc import Iterable
from typing import TypeAlias

from .nodes import Node, Shape

View: TypeAlias = tuple[Shape, Iterable[int]]


def listed(node: Node) -> View:
    """The axes are an input or an attribute. None means all, unless the node says otherwise."""
    shape = node.shape(0)
    axes = node.constant(1, "axes") if node.has(1) else node.attributes.get("axes")
    return shape, axes or (() if node.attributes.get("noop_with_empty_axes") else range(len(shape)))


def everything(node: Node) -> View:
    """The whole tensor."""
    return node.shape(0), range(len(node.shape(0)))


def from_axis(node: Node, default: int = -1) -> View:
    """The attribute `axis` and all after it."""
    shape, axis = node.shape(0), node.attributes.get("axis", default)
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis {axis} does not exist in shape {shape}")
    return shape, range(len(shape))[axis:]


def one_axis(node: Node) -> View:
    """The attribute `axis`, or the last."""
    return node.shape(0), [node.attributes.get("axis", -1)]


def index(node: Node) -> View:
    """The attribute `axis`, or the first."""
    return node.shape(0), [node.attributes.get("axis", 0)]


def softmax(node: Node) -> View:
    """Before opset 13, a softmax flattens everything from its axis on."""
    return one_axis(node) if node.opset >= 13 else from_axis(node, 1)


def as_one_axis(node: Node) -> View:
    """The axes of a softmax, made into one if they are several, since an index runs along one."""
    shape, over = softmax(node)
    first, *others = over
    return ((*shape[:first], math.prod(shape[first:])) if others else shape), [first]


def spatial(node: Node) -> View:
    """All but the batch and the channels."""
    return node.shape(0), range(2, len(node.shape(0)))


def all_but_channels(node: Node) -> View:
    """The batch, and the spatial axes too unless an old attribute says no."""
    shape, rest = spatial(node)
    return shape, [0, *(rest if node.attributes.get("spatial", 1) else ())]


def mean_variance(node: Node) -> View:
    """Its axes go to a `ReduceMean`, for which none means all."""
    shape, given = node.shape(0), node.attributes
    if "across_channels" in given or node.opset < 9:  # its form before it was standard
        return shape, range(1 if given.get("across_channels") else 2, len(shape))
    return shape, given.get("axes", (0, 2, 3)) or range(len(shape))


def groups(node: Node) -> View:
    """The channels are split in two axes: the group, and the place in it."""
    shape, count = node.shape(0), node.attributes.get("num_groups", node.attributes.get("groups", 0))
    last = "groups" in node.attributes and node.attributes.get("channels_last", 1)
    at = len(shape) - 1 if last else 1
    if len(shape) < 2 or count < 1 or shape[at] % count:
        raise ValueError(f"the channels of shape {shape} do not divide into {count} groups")
    split = (*shape[:at], count, shape[at] // count, *shape[at + 1 :])
    return split, [axis for axis in range(1, len(split)) if axis != at]


def windows(node: Node) -> View:
    """A pool whose windows tile the input: each spatial axis is split into the window and the place in it."""
    shape, given = node.shape(0), node.attributes
    kernel = given["kernel_shape"]
    ones = [1] * len(kernel)
    if any(node.proto.output[1:]):
        raise ValueError("it also finds indices, which is not a plain reduction")
    same = given.get("auto_pad", "").startswith("SAME")
    sizes, axes = list(shape[:2]), []
    for size, width, stride, dilation in zip(
        shape[2:], kernel, given.get("strides", ones), given.get("dilations", ones), strict=True
    ):
        tiles = size % width == 0 and (stride == width or (size == width and (stride > width or not same)))
        if not tiles or any(given.get("pads", ())) or (dilation > 1 and width > 1):
            raise ValueError(
                "its windows overlap, are padded or leave elements out, so it is no plain reduction"
            )
        if size > width or width == 1:
            sizes.append(size // width)
        if width > 1:
            axes.append(len(sizes))
            sizes.append(width)
    return tuple(sizes), axes


def einsum_labels(node: Node) -> tuple[list[str], set[str]]:
    """The labels of each operand, and those that are summed over. A dot stands for an ellipsis."""
    left, arrow, right = node.attributes["equation"].replace(" ", "").replace("...", ".").partition("->")
    labels = left.replace(",", "")
    kept = right if arrow else [label for label in labels if label == "." or labels.count(label) == 1]
    return left.split(","), set(labels) - set(kept)


def einsum(node: Node) -> View:
    """The sum of a single operand over the labels that the result lacks."""
    shape, ((labels,), summed) = node.shape(0), einsum_labels(node)
    if len(set(labels)) < len(labels):
        raise ValueError("it sums along a diagonal, which is not a plain reduction")
    labels = labels.replace(".", "." * (len(shape) - len(labels) + 1))
    if len(labels) != len(shape):
        raise ValueError(f"its equation does not fit shape {shape}")
    return shape, [axis for axis, label in enumerate(labels) if label in summed]


def embeddings(node: Node) -> View:
    """A row of the table for each token."""
    return (*node.shape(0), node.shape(2)[-1]), [-1]


def mask(node: Node) -> View:
    """The embedding layer also counts the tokens of each sequence that its mask lets through."""
    return node.shape(7), [-1]


# Attention takes a softmax over the keys, past ones included, for each head and query. With a sliding
# window, it is over as many keys as the window holds.


def attention(node: Node) -> View:
    """ONNX's own."""
    query = node.shape(0)
    heads = query[1] if len(query) == 4 else node.attributes["q_num_heads"]
    new_keys = node.shape(1)[-2]
    keys = new_keys + _past(node, 4)
    if (before := node.attributes.get("left_window_size", -1)) >= 0:
        after = 0 if node.attributes.get("is_causal") else node.attributes.get("right_window_size", -1)
        keys = min(keys, before + 1 + (after if after >= 0 else new_keys - 1))
    return (query[0], heads, query[-2], keys), [3]


def self_attention(node: Node, past: int) -> View:
    """ONNX Runtime's, which projects one input to queries, keys and values."""
    return _scores(node, node.shape(0)[1] + _past(node, past))


def multi_head_attention(node: Node) -> View:
    """The keys lie along axis 1, unless they are already split into heads."""
    if node.has(8):
        raise ValueError("its past keys are counted only at run time")
    keys = node.shape(1 if node.has(1) else 0)
    return _scores(node, keys[2 if len(keys) == 4 else 1] + _past(node, 6))


def grouped_query_attention(node: Node) -> View:
    """An input gives the number of keys."""
    if node.has(14):
        raise ValueError("it also normalises its queries and keys, in a way that is not known")
    keys = node.constant(6, "keys' counts")[0]
    window = node.attributes.get("local_window_size", -1)
    return _scores(node, min(keys, window) if window > 0 else keys)


def _scores(node: Node, keys: int) -> View:
    batch, queries, *_ = node.shape(0)
    return (batch, node.attributes["num_heads"], queries, keys), [3]


def _past(node: Node, index: int) -> int:
    if node.attributes.get("past_present_share_buffer"):
        raise ValueError("its past keys are counted only at run time")
    return node.shape(index)[-2] if node.has(index) else 0
