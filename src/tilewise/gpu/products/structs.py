"""The argument structs of the product kernels, whose headers explain the fields."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from tilewise.core.activation import LONG_POLYNOMIAL
from tilewise.core.sizes import ceil_div
from tilewise.gpu.arguments import (
    F32,
    I32,
    I64,
    MAX_AXES,
    U8,
    U32,
    Address,
    Encoding,
    Scalars,
    TensorMap,
)


class Divisor(NamedTuple):
    value: U32 = 0
    multiplier: U32 = 0
    shift: U32 = 0

    @classmethod
    def of(cls, value: int) -> Self:
        shift = (value - 1).bit_length()
        return cls(value, ceil_div(1 << 31 + shift, value), shift)


class BatchAxis(NamedTuple):
    size: Divisor = Divisor()
    c_matrix: U32 = 0
    a: I64 = 0
    b: I64 = 0
    c: I64 = 0
    k: I64 = 0
    bias: I64 = 0


class Table(NamedTuple):
    addresses: Address = 0
    shift: I64 = 0


class Shape(NamedTuple):
    m: I32 = 0
    n: I32 = 0
    k: I64 = 0
    part_k: I64 = 0
    tiles: U32 = 0
    whole_bands: U32 = 0
    per_matrix: Divisor = Divisor()
    tile_columns: Divisor = Divisor()
    last_band: Divisor = Divisor()
    axis_count: I32 = 0
    has_tables: bool = False
    a_table: Table = Table()
    b_table: Table = Table()
    c_table: Table = Table()
    axes: Annotated[Sequence[BatchAxis], MAX_AXES] = ()
    cut: I32 = 0
    bands: Address = 0


class BandArguments(NamedTuple):
    ends: Address = 0
    ends_stride: I64 = 0
    has_wide_ends: bool = False
    groups: I32 = 0
    size: I32 = 0
    length: I32 = 0
    most: I32 = 0
    bands: Address = 0
    result: Address = 0
    row_stride: I64 = 0
    column_stride: I64 = 0
    columns: I32 = 0
    itemsize: I32 = 0


class Redo(NamedTuple):
    flags: Address = 0
    rows: I64 = 0
    columns: I64 = 0
    log_strip_width: I32 = 0


class Activation(NamedTuple):
    kind: I32 = 0
    coefficients: Annotated[Sequence[F32], LONG_POLYNOMIAL] = ()
    is_long: bool = False
    logistic: bool = False


class Addend(NamedTuple):
    data: Address = 0
    row_stride: I64 = 0
    column_stride: I64 = 0
    encoding: Encoding = Encoding()
    bytewise: bool = False


class Output(NamedTuple):
    data: Address = 0
    row_stride: I64 = 0
    column_stride: I64 = 0
    resumed: Addend = Addend()
    addend: Addend = Addend()
    scalars: Scalars = True
    activation: Activation = Activation()
    type: I32 = 0
    resumed_itemsize: I32 = 0
    addend_form: U8 = 0
    only_rounds: bool = False
    scaled: bool = False
    reads_c: bool = False
    bias_has_batch: bool = False
    direct: bool = False
    scalar_sizes: Annotated[Sequence[U8], 2] = ()


class Operand(NamedTuple):
    data: Address = 0
    row_stride: I64 = 0
    k_stride: I64 = 0
    encoding: Encoding = Encoding()
    run_alignment: I32 = 0
    k_is_inner: bool = False
    holds_sums: bool = False


class Coding(NamedTuple):
    scales: Address = 0
    row_stride: I64 = 0
    k_stride: I64 = 0
    block_rows: Divisor = Divisor()
    block_terms: Divisor = Divisor()
    format: I32 = 0
    has_zero_points: bool = False
    negated: bool = False
    packs_k: bool = False
    whole_chunks: bool = False
    batch_strides: Annotated[Sequence[I64], MAX_AXES] = ()


class ConversionAxis(NamedTuple):
    size: I64 = 0
    values: I64 = 0
    codes: I64 = 0
    scales: I64 = 0


class ConversionArguments(NamedTuple):
    values: Operand = Operand()
    codes: Operand = Operand()
    rows: I32 = 0
    columns: I32 = 0
    items: I64 = 0
    largest: F32 = 0
    parts: I32 = 0
    log_team: I32 = 0
    axis_count: I32 = 0
    axes: Annotated[Sequence[ConversionAxis], MAX_AXES] = ()
    coding: Coding = Coding()


class CodedThinArguments(NamedTuple):
    a: Operand = Operand()
    b: Operand = Operand()
    output: Output = Output()
    a_is_coded: bool = False
    a_has_runs: bool = False
    shape: Shape = Shape()
    a_coding: Coding = Coding()
    b_coding: Coding = Coding()


class TiledArguments(NamedTuple):
    a: Operand = Operand()
    b: Operand = Operand()
    output: Output = Output()
    redo: Redo = Redo()
    start: Address = 0
    two_level: bool = False
    shape: Shape = Shape()


class ThinArguments(NamedTuple):
    a: Operand = Operand()
    b: Operand = Operand()
    output: Output = Output()
    log_threads_along_k: I32 = 0
    streams: bool = False
    shape: Shape = Shape()


class TinyArguments(NamedTuple):
    a: Operand = Operand()
    b: Operand = Operand()
    output: Output = Output()
    careful: bool = False
    log_runs: I32 = 0
    shape: Shape = Shape()


class Stack(NamedTuple):
    operand: Operand = Operand()
    span: I32 = 0
    dense: bool = False


class StackArguments(NamedTuple):
    a: Stack = Stack()
    b: Stack = Stack()
    output: Output = Output()
    height: I32 = 0
    shape: Shape = Shape()


class FragmentArguments(NamedTuple):
    a: Operand = Operand()
    b: Operand = Operand()
    output: Output = Output()
    log_layers: I32 = 0
    shape: Shape = Shape()


class SplitKArguments(NamedTuple):
    sums: Address = 0
    k_parts: I32 = 0
    log_runs: I32 = 0
    output: Output = Output()
    shape: Shape = Shape()


class BytePlanes(NamedTuple):
    range: Address = 0
    most: I32 = 0
    spacing: I32 = 0
    signed_type: bool = False


class SourceAxis(NamedTuple):
    size: I64 = 0
    stride: I64 = 0


class Side(NamedTuple):
    source: Operand = Operand()
    table: Table = Table()
    rows: I64 = 0
    doubled: bool = False
    bands: U32 = 0
    tasks: U32 = 0
    planes: Address = 0
    pitch: I64 = 0
    plane_size: I64 = 0
    bytes: BytePlanes = BytePlanes()
    extents: Address = 0
    integer_limit: F32 = 0
    scales: Address = 0
    axis_count: I32 = 0
    axes: Annotated[Sequence[SourceAxis], MAX_AXES] = ()


class Losses(NamedTuple):
    mixed_signs: F32 = 0
    one_sign: F32 = 0


class PrepassArguments(NamedTuple):
    k: I64 = 0
    chunks: U32 = 0
    chunk_tiles: U32 = 0
    floor: F32 = 0
    losses: Losses = Losses()
    second: bool = False
    sides: Annotated[Sequence[Side], 2] = ()


class Scales(NamedTuple):
    rows: Address = 0
    per_matrix: I64 = 0


class Boxes(NamedTuple):
    number: I32 = 0
    rows: I32 = 0
    bytes: I32 = 0
    shared: bool = False
    missing_bytes: I32 = 0


class RingLayout(NamedTuple):
    rows: I32 = 0
    columns: I32 = 0
    stages: U32 = 0
    stage_bytes: U32 = 0
    a_start: U32 = 0
    cluster: U32 = 0
    a: Boxes = Boxes()
    b: Boxes = Boxes()


class StreamK(NamedTuple):
    first: U32 = 0
    end: U32 = 0
    helpers: U32 = 0
    tiles: Divisor = Divisor()
    parts: U32 = 0
    steps: U32 = 0
    slot_bytes: U32 = 0
    warp_bytes: U32 = 0
    slots: Address = 0
    token: I64 = 0


class TensorArguments(NamedTuple):
    a: TensorMap = TensorMap()
    b: TensorMap = TensorMap()
    a_end: TensorMap = TensorMap()
    b_end: TensorMap = TensorMap()
    c: TensorMap = TensorMap()
    output: Output = Output()
    a_transposed: bool = False
    b_transposed: bool = False
    c_by_tma: bool = False
    c_anywhere: bool = False
    ring: RingLayout = RingLayout()
    stream: StreamK = StreamK()
    a_source: Operand = Operand()
    b_source: Operand = Operand()
    terms: I32 = 0
    a_planes: BytePlanes = BytePlanes()
    b_planes: BytePlanes = BytePlanes()
    result_bytes: I32 = 0
    a_scales: Scales = Scales()
    b_scales: Scales = Scales()
    largest_factor: F32 = 0
    redo: Redo = Redo()
    shape: Shape = Shape()
    a_coding: Coding = Coding()
    b_coding: Coding = Coding()
