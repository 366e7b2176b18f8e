"""What is known of the operators that give no row. One that is named nowhere is listed as unknown."""

from .axes import einsum_labels
from .nodes import Node


def _names(standard: str = "", microsoft: str = "", ml: str = "") -> frozenset[str]:
    domains = {"": standard, "com.microsoft.": microsoft, "ai.onnx.ml.": ml}
    return frozenset(domain + name for domain, names in domains.items() for name in names.split())


_NO_REDUCTION = _names(
    """Abs Acos Acosh Add AffineGrid And Asin Asinh Atan Atanh Bernoulli BitCast BitShift BitwiseAnd
    BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast CastLike Ceil Celu CenterCropPad Clip Compress Concat
    ConcatFromSequence Constant ConstantOfShape Cos Cosh DepthToSpace DequantizeLinear DequantizePacked Div
    Dropout Elu Equal Erf Exp Expand Expm1 EyeLike Flatten Floor Gather GatherElements GatherND GeGLU Gelu
    Greater GreaterOrEqual GridSample HammingWindow HannWindow HardSigmoid HardSwish Identity If ImageDecoder
    IsInf IsNaN LeakyRelu Less LessOrEqual Log Log1p Loop Max MaxUnpool Mean MelWeightMatrix Min Mish Mod Mul
    Neg NonZero Not OneHot Optional OptionalGetElement OptionalHasElement Or PRelu Pack Pad Pow QuantizeLinear
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal RegexFullMatch Relu Reshape
    Resize ReverseSequence RotaryEmbedding Round Scan Scatter ScatterElements ScatterND Selu SequenceAt
    SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap Shape Shrink
    Sigmoid Sign Sin Sinh Size Slice Softplus Softsign SpaceToDepth Split SplitToSequence Sqrt Squeeze
    StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan Tanh TensorScatter ThresholdedRelu Tile
    Transpose Trilu Unpack Unsqueeze Upsample Where Xor
    Affine Crop DynamicSlice ImageScaler MemcpyFromHost MemcpyToHost ParametricSoftplus Scale ScaledTanh""",
    microsoft="""BiasAdd BiasDropout BiasGelu BiasSplitGelu DequantizeLinear ExpandDims FastGelu
    GatherBlockQuantized GatherND Gelu GemmaRotaryEmbedding GridSample Pad QLinearAdd QLinearConcat
    QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearWhere QuantizeLinear QuickGelu Range RotaryEmbedding
    Trilu nchwc.ReorderInput nchwc.ReorderOutput nchwc.Upsample""",
    ml="""ArrayFeatureExtractor Binarizer CastMap CategoryMapper DictVectorizer FeatureVectorizer Imputer
    LabelEncoder OneHotEncoder Scaler ZipMap""",
)
_PRODUCTS = _names(
    """CausalConvWithState Conv ConvInteger ConvTranspose DeformConv GRU Gemm GroupedMatMul LSTM MatMul
    MatMulInteger QLinearConv QLinearMatMul RNN""",
    microsoft="""FusedConv FusedGemm FusedMatMul GemmFastGelu GemmFloat8 MatMulBnb4 MatMulIntegerToFloat
    MatMulNBits NhwcConv QGemm QLinearConv TransposeMatMul nchwc.Conv""",
)
_REASONS = {
    "sorts or selects, which is not a plain reduction": _names("Multinomial NonMaxSuppression TopK Unique"),
    "keeps every partial result, which is not a plain reduction": _names("CumProd CumSum LogCumSumExp"),
    "sums over windows that overlap, which is not a plain reduction": _names("Col2Im LRN"),
    "reduces regions that are known only at run time": _names("MaxRoiPool RoiAlign"),
    "reduces 8-bit integers, which no vertex reads": _names(
        microsoft="""QLinearAveragePool QLinearGlobalAveragePool QLinearReduceMean QLinearSoftmax
        ReduceSumInteger"""
    ),
}


def reduces_nothing(node: Node) -> bool:
    """Whether the node is known to combine no elements along an axis."""
    if node.kind == "Einsum":
        return not einsum_labels(node)[1]
    if node.kind in ("AveragePool", "MaxPool", "LpPool"):
        return set(node.attributes["kernel_shape"]) == {1}
    return node.kind in _NO_REDUCTION and not _accumulates(node)


def is_product(node: Node) -> bool:
    """Whether it is a matrix product or a convolution. Their sums belong to a planner of their own."""
    return node.kind in _PRODUCTS or (node.kind == "Einsum" and len(node.proto.input) > 1)


def is_known(node: Node) -> bool:
    """Whether any table here names the node's operator."""
    return any(node.kind in kinds for kinds in (_NO_REDUCTION, _PRODUCTS, *_REASONS.values()))


def reason_for(node: Node) -> str:
    """Why a node that may reduce has no rule."""
    if _accumulates(node):
        return f"{node.kind} combines elements at places that are known only at run time"
    for reason, kinds in _REASONS.items():
        if node.kind in kinds:
            return f"{node.kind} {reason}"
    return f"{node.kind} may reduce, but the reductions inside it are not known"


def _accumulates(node: Node) -> bool:
    return node.kind.startswith("Scatter") and node.attributes.get("reduction", "none") != "none"
