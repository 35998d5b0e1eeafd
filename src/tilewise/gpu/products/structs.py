"""The argument structs of the product kernels, whose headers explain the fields."""

from ctypes import Structure, c_bool, c_float, c_int32, c_int64, c_uint8, c_uint32

from tilewise.gpu.arguments import MAX_AXES, Address, Encoding, Scalars, TensorMap


class Offsets(Structure):
    _fields_ = (
        ("a", c_int64),
        ("b", c_int64),
        ("c", c_int64),
        ("c_matrix", c_int64),
        ("k", c_int64),
    )


class BatchAxis(Structure):
    _fields_ = (("size", c_int64), ("stride", Offsets))


class Table(Structure):
    _fields_ = (("addresses", Address), ("shift", c_int64))


class Shape(Structure):
    _fields_ = (
        ("m", c_int64),
        ("n", c_int64),
        ("k", c_int64),
        ("slab", c_int64),
        ("tiles", c_uint32),
        ("tile_rows", c_uint32),
        ("tile_columns", c_uint32),
        ("axis_count", c_int32),
        ("has_tables", c_bool),
        ("a_table", Table),
        ("b_table", Table),
        ("c_table", Table),
        ("axes", BatchAxis * MAX_AXES),
    )


class Redo(Structure):
    _fields_ = (
        ("flags", Address),
        ("rows", c_int64),
        ("columns", c_int64),
        ("log_strip_width", c_int32),
    )


class Output(Structure):
    _fields_ = (
        ("data", Address),
        ("row_stride", c_int64),
        ("column_stride", c_int64),
        ("earlier", Address),
        ("earlier_row_stride", c_int64),
        ("earlier_column_stride", c_int64),
        ("scalars", Scalars),
        ("type", c_int32),
        ("earlier_type", c_int32),
        ("earlier_itemsize", c_int32),
        ("scaled", c_bool),
        ("reads_c", c_bool),
        ("direct", c_bool),
        ("scalar_sizes", c_uint8 * 2),
    )


class Operand(Structure):
    _fields_ = (
        ("data", Address),
        ("row_stride", c_int64),
        ("k_stride", c_int64),
        ("encoding", Encoding),
        ("run_alignment", c_int32),
        ("k_is_inner", c_bool),
        ("holds_sums", c_bool),
    )


class TiledArguments(Structure):
    _fields_ = (
        ("a", Operand),
        ("b", Operand),
        ("output", Output),
        ("redo", Redo),
        ("start", Address),
        ("two_level", c_bool),
        ("shape", Shape),
    )


class ThinArguments(Structure):
    _fields_ = (
        ("a", Operand),
        ("b", Operand),
        ("output", Output),
        ("log_threads_along_k", c_int32),
        ("streams", c_bool),
        ("shape", Shape),
    )


class TinyArguments(Structure):
    _fields_ = (
        ("a", Operand),
        ("b", Operand),
        ("output", Output),
        ("careful", c_bool),
        ("log_runs", c_int32),
        ("shape", Shape),
    )


class SlabArguments(Structure):
    _fields_ = (
        ("sums", Address),
        ("slabs", c_int32),
        ("log_runs", c_int32),
        ("output", Output),
        ("shape", Shape),
    )


class BytePlanes(Structure):
    _fields_ = (
        ("range", Address),
        ("most", c_int32),
        ("spacing", c_int32),
        ("signed_type", c_bool),
    )


class SourceAxis(Structure):
    _fields_ = (("size", c_int64), ("stride", c_int64))


class Side(Structure):
    _fields_ = (
        ("source", Operand),
        ("table", Table),
        ("rows", c_int64),
        ("doubled", c_bool),
        ("bands", c_uint32),
        ("tasks", c_uint32),
        ("planes", Address),
        ("pitch", c_int64),
        ("plane_size", c_int64),
        ("bytes", BytePlanes),
        ("extents", Address),
        ("integer_limit", c_float),
        ("scales", Address),
        ("axis_count", c_int32),
        ("axes", SourceAxis * MAX_AXES),
    )


class PrepassArguments(Structure):
    _fields_ = (
        ("k", c_int64),
        ("chunks", c_uint32),
        ("chunk_tiles", c_uint32),
        ("floor", c_float),
        ("second", c_bool),
        ("sides", Side * 2),
    )


class Scales(Structure):
    _fields_ = (("rows", Address), ("per_matrix", c_int64))


class TensorArguments(Structure):
    _fields_ = (
        ("a", TensorMap),
        ("b", TensorMap),
        ("c", TensorMap),
        ("output", Output),
        ("a_transposed", c_bool),
        ("b_transposed", c_bool),
        ("a_box_lines", c_int32),
        ("a_planes", BytePlanes),
        ("b_planes", BytePlanes),
        ("result_bytes", c_int32),
        ("a_scales", Scales),
        ("b_scales", Scales),
        ("largest_factor", c_float),
        ("redo", Redo),
        ("shape", Shape),
    )
